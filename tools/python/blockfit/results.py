"""The members of each answer, which are those of the command line's JSON. Sizes are in bytes."""

from typing import Any, Literal

from blockfit.record import Record, Result


class Budget(Record):
    """Petals' flat estimate of a block."""

    memory: int
    disk: int


class BlockCache(Record):
    """What a serving engine keeps for one block and one sequence."""

    elements_per_token: int
    bytes_per_token: int
    state_bytes: int
    window: int | None


class Block(Record):
    index: int
    parameters: int | None
    bytes: int
    budget: Budget | None
    cache: BlockCache | None


class Part(Record):
    """Weights outside the blocks, such as the embeddings."""

    name: str
    parameters: int | None
    bytes: int


class SizeResult(Result):
    """What only a config tells is None for a checkpoint of an unknown family."""

    model: str
    model_type: str | None
    source: Literal["config", "headers"]
    dtype: str | None
    kv_dtype: str | None
    quant: str
    quant_method: str | None
    parameters: int | None
    weight_bytes: int
    buffer_bytes: int
    unquantized_experts_bytes: int | None
    tied_head: bool | None
    blocks: list[Block]
    parts: list[Part]
    prediction: dict[str, Any] | None
    checkpoint: dict[str, Any] | None
    tensors: list[dict[str, Any]]  # Only with tensors=True.
    notes: list[str]


class Settings(Record):
    """A plan's request, with every default resolved."""

    engine: str
    gpus: int
    replicas: int
    nodes: int
    tp: int
    pp: int
    dp_attention: int
    expert_parallel: bool
    context: int
    concurrency: int
    dtype: str
    quant: str
    kv_dtype: str
    utilization: float
    max_batched_tokens: int
    max_seqs: int
    eager: bool


class Rank(Record):
    """The memory of each GPU of one pipeline stage."""

    gpu: str
    first_block: int
    end_block: int
    total_bytes: int
    weight_bytes: int
    cache_bytes: int
    activation_bytes: int
    runtime_bytes: int
    graph_bytes: int
    context_bytes: int
    reserved_bytes: int
    free_bytes: int
    band_bytes: int


class Suggestion(Record):
    """A change that was planned again, and fits."""

    change: str
    flags: list[str]
    lossy: bool
    users: int


class Plan(Record):
    verdict: Literal["fits", "tight", "no"]
    summary: str
    users: int
    users_low: int
    users_high: int
    max_concurrency: float
    kv_tokens: int
    max_context: int
    binding: str
    min_utilization: float | None
    num_blocks: int | None
    settings: Settings
    ranks: list[Rank]
    tightest_rank: int
    cache: dict[str, Any]
    link_bytes_per_token: dict[str, int | None] | None
    extrapolated: bool
    assumptions: list[str]
    warnings: list[str]
    suggestions: list[Suggestion]
    launch: list[str]
    launch_environment: dict[str, str]
    launch_line: str


class PlanResult(Plan, Result):
    """A plan that was asked for by itself, and so has a report and can back a Ledger."""


class Deployment(Record):
    """A set-up that a search found."""

    gpu: str
    gpus: int
    tp: int
    pp: int
    replicas: int
    change: list[str]
    price: float | None
    users: int
    users_low: int
    max_context: int
    extrapolated: bool
    launch: list[str]
    launch_environment: dict[str, str]
    launch_line: str


class SearchResult(Result):
    summary: str
    note: str
    results: list[Deployment]
    unpipelined: list[Deployment]
    expert_parallel: list[Deployment]
    lossy: list[Deployment]
    excluded: list[dict[str, str]]
    best_plan: Plan | None


class PlaceResult(Plan, Result):
    """Has the members of the form that was asked for. A pipeline has a plan's too."""

    # A pipeline.
    partition: list[int]
    devices: list[int]
    even_max_concurrency: float
    # A fleet.
    shortfalls: list[dict[str, Any]]
    replicas: list[dict[str, Any]]
    pools: list[dict[str, Any]]
    plans: list[Plan]
    # A Petals server.
    start_block: int
    end_block: int
    block_indices: str
    throughputs: list[float]
    plan: Plan | None
    # Spilling to host memory and disk.
    reason: str | None
    dtype: str
    quant: str
    tiers: list[dict[str, Any]]
    streamed_bytes: int
    device_map: dict[str, int | str] | None
    recipe: str | None
