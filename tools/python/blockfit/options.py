"""Each question's keyword arguments, for type checkers. `blockfit COMMAND --help` explains them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

Quantity = int | str  # A number, or text with a unit: "24GiB", "32K".
Path = str | os.PathLike[str]
JsonFile = Path | Mapping[str, Any] | Sequence[Any]  # A path, or its content.


class _Shared(TypedDict, total=False):
    revision: str | None
    family: Sequence[Path] | None
    headers: bool | None
    dtype: Any  # A name, or a torch.dtype.
    quant: str | None


class _Format(_Shared, total=False):
    fp8_transpose: bool | None
    fp8_high_precision: bool | None


class SizeOptions(_Format, total=False):
    eps: float | None
    tensors: bool | None


class MeasureOptions(_Format, total=False):
    block: int | None
    device: str | None
    real_weights: bool | None
    seed: int | None
    threads: int | None


class _Output(TypedDict, total=False):
    output: Path | None
    force: bool | None


class QuantizeOptions(_Shared, _Output, total=False):
    max_shard_size: Quantity | None
    threads: int | None
    dry_run: bool | None


class OffloadOptions(_Shared, _Output, total=False):
    device_map: JsonFile | None


class _Workload(_Shared, total=False):
    gpu_file: JsonFile | None
    tp: int | None
    expert_parallel: bool | None
    dp_attention: int | None
    engine: str | None
    context: Quantity | None
    lengths: str | None
    concurrency: int | None
    kv_dtype: str | None
    utilization: float | None
    reserved: Quantity | None
    extra_weights: Quantity | None
    max_batched_tokens: Quantity | None
    max_seqs: int | None
    page_tokens: int | None
    cache_bytes: Quantity | None
    cache_tokens: Quantity | None
    eager: bool | None
    prefix_caching: bool | None
    text_only: bool | None


class PlanOptions(_Workload, total=False):
    gpu: str | None
    gpu_memory: Quantity | None
    gpus: int | None
    gpus_per_node: int | None
    pp: int | None
    partition: str | None
    hf_overrides: str | Mapping[str, Any] | None
    profile: JsonFile | None
    serve_line: bool | None
    suggest: bool | None
    engine_flags: Sequence[str] | None


class SearchOptions(_Workload, total=False):
    gpu: str | Sequence[str] | None
    price: str | Sequence[str] | None
    max_gpus: int | None
    gpus_per_node: int | None
    pp: int | None
    alternatives: bool | None


class PlaceOptions(_Workload, total=False):
    gpu: str | Sequence[str] | None
    gpus_per_node: int | None
    reorder: bool | None
    fleet: JsonFile | None
    swarm: JsonFile | None
    num_blocks: int | None
    host_memory: Quantity | None
    disk: Quantity | None


class CalibrateOptions(_Workload, _Output, total=False):
    log: Path | Mapping[str, str] | None  # A path, or {"text": ...}.
    gpu: str | None
    pp: int | None
    partition: str | None
