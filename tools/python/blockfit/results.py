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


class Prediction(Record):
    """The layers that predict further tokens."""

    layers: int
    parameters: int | None
    bytes: int | None


class StoredType(Record):
    type: str
    tensors: int
    bytes: int


class Checkpoint(Record):
    """What a checkpoint's headers say."""

    stored_bytes: int
    weight_bytes: int
    parameters: int | None
    tensors: int
    tied_head_bytes: int
    prediction_bytes: int
    derived_bytes: int
    types: list[StoredType]
    notes: list[str]
    disagreements: list[str]


class TensorSize(Record):
    name: str
    part: str | None
    blocks: list[int]
    role: str | None
    kind: str | None
    shape: list[int]
    count: int
    stacked: bool
    format: str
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
    prediction: Prediction | None
    checkpoint: Checkpoint | None
    tensors: list[TensorSize]  # Only with tensors=True.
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


class CacheGroup(Record):
    """Layers that take their pages together."""

    kind: str
    count: int
    layers: int
    tokens_per_page: int
    window: int
    tokens_in_flight: int
    states: int


class Cache(Record):
    """One replica's cache, in the engine's pages."""

    pages: int
    page_bytes: int
    reserved_pages: int
    max_requests: int
    groups: list[CacheGroup]


class Launch(Record):
    """How to start an engine."""

    launch: list[str]
    launch_environment: dict[str, str]
    launch_line: str


class Plan(Launch):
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
    cache: Cache
    link_bytes_per_token: dict[str, int | None] | None
    extrapolated: bool
    assumptions: list[str]
    warnings: list[str]
    suggestions: list[Suggestion]


class PlanResult(Plan, Result):
    """A plan that was asked for by itself, and so has a report and can back a Ledger."""


class Deployment(Launch):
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


class Exclusion(Record):
    """A card on which a search found nothing."""

    gpu: str
    reason: str


class SearchResult(Result):
    summary: str
    note: str
    results: list[Deployment]
    unpipelined: list[Deployment]
    expert_parallel: list[Deployment]
    lossy: list[Deployment]
    excluded: list[Exclusion]
    best_plan: Plan | None
    assumptions: list[str]  # Only where there are some, and no plan holds them.


class Shortfall(Record):
    """Replicas that a fleet has no room for."""

    model: str
    replicas: int
    reason: str


class Seat(Record):
    """The card that a rank runs on."""

    node: str
    gpu: str
    device: int


class NodeCommand(Launch):
    node: str


class Replica(Record):
    model: str
    replica: int
    tp: int
    pp: int
    users: int
    plan: int  # An index into the result's `plans`.
    ranks: list[Seat]
    commands: list[NodeCommand]
    placement_group: dict[str, Any]  # The keyword arguments of ray.util.placement_group.


class RayNode(Record):
    labels: dict[str, str]
    start: str


class Pool(Record):
    """The cards of one kind in one node."""

    node: str
    gpu: str
    devices: list[int]
    used: int
    ray: RayNode


class Tier(Record):
    """The blocks on one GPU, in host memory or on disk."""

    device: int | str
    first_block: int
    blocks: int
    weight_bytes: int
    cache_bytes: int
    staging_bytes: int
    capacity_bytes: int


class PlaceResult(Plan, Result):
    """Has the members of the form that was asked for. A pipeline has a plan's too."""

    # A pipeline.
    partition: list[int]
    devices: list[int]
    even_max_concurrency: float
    # A fleet.
    shortfalls: list[Shortfall]
    replicas: list[Replica]
    pools: list[Pool]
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
    tiers: list[Tier]
    streamed_bytes: int
    device_map: dict[str, int | str] | None
    recipe: str | None


class Term(Record):
    predicted: float
    observed: float
    calibrated: float


class CalibrateResult(Result):
    summary: str
    terms: dict[str, Term]
    assumptions: list[str]
    profile: dict[str, Any]  # The content of a profile file.
    plan: Plan | None


class Measurement(Record):
    """One block in one format."""

    quant: str
    estimated_bytes: int
    measured_bytes: int
    rounding_bytes: int
    peak_bytes: int
    confirmed: bool
    relative_error: float
    output_error: float | None
    fp8_output_error: float | None
    kernel_input_bytes: int
    quantize_seconds: float
    dequantize_seconds: float


class MeasureResult(Result):
    model: str
    block: int
    parameters: int
    dtype: str
    weights: Literal["checkpoint", "random"]
    device: Literal["cpu", "cuda"]
    device_name: str
    granule_bytes: int
    context_bytes: int | None
    cublas_bytes: int | None
    results: list[Measurement]
    notes: list[str]


class QuantizeResult(Result):
    output: str
    written: bool
    quant: str
    dtype: str
    quantized_weights: int
    input_bytes: int
    weight_bytes: int
    buffer_bytes: int
    metadata_bytes: int
    files: list[str]
    recipe: str
    notes: list[str]


class OffloadResult(Result):
    output: str
    dtype: str
    tensors: int
    bytes: int
    recipe: str
    notes: list[str]


class Preset(Record):
    name: str
    hub_id: str
    model_type: str
    parameters: int
    blocks: int
    max_context: int | None


class Gpu(Record):
    name: str
    memory_bytes: int
    inferred: bool
    compute_capability: str | None
    vendor: Literal["nvidia", "amd"]
    unified_memory: bool


class Engine(Record):
    engine: str
    versions: str
    measured_on: list[str]


class ListResult(Result):
    """Has the topic that was asked for, or all of them."""

    presets: list[Preset]
    families: list[str]
    gpus: list[Gpu]
    engines: list[Engine]
