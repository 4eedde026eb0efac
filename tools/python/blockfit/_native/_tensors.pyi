from collections.abc import Buffer, Sequence
from typing import Any, Self

class Input:
    def __init__(self, data: Any, dtype: str, shape: Sequence[int], /) -> None: ...

class Tensor:
    dtype: str
    shape: list[int]
    data: memoryview

def widen(tensor: Input, /) -> Tensor: ...

class _Quantized:
    dtype: str
    shape: list[int]
    nbytes: int
    codes: Tensor
    def dequantize(self, dtype: str, threads: int, /) -> Tensor: ...

class _AbsmaxQuantized(_Quantized):
    absmax: Tensor
    @classmethod
    def quantize(cls, tensor: Input, threads: int, /) -> Self: ...

class Nf4Tensor(_AbsmaxQuantized):
    nested_absmax: Tensor
    offset: float

class Int8Tensor(_AbsmaxQuantized): ...
class Blockwise8BitTensor(_AbsmaxQuantized): ...

class DelayedScaling:
    format: str
    scale: float
    history: list[float]
    @staticmethod
    def create(format: str, margin: int, history_length: int, rule: str, /) -> DelayedScaling: ...
    def end_step(self) -> None: ...

class Fp8Tensor(_Quantized):
    format: str
    scale_inv: float
    has_cached_transpose: bool
    @staticmethod
    def quantize(
        tensor: Input,
        format: str,
        cache_transpose: bool,
        power_of_two: bool,
        delayed: DelayedScaling | None,
        threads: int,
        /,
    ) -> Fp8Tensor: ...
    def write(self, tensor: Input, delayed: DelayedScaling | None, threads: int, /) -> None: ...
    def write_rows(self, first: int, tensor: Input, threads: int, /) -> None: ...
    def transposed(self, threads: int, /) -> Tensor: ...
    def drop_transpose(self) -> None: ...

class WireOptions:
    @staticmethod
    def create(
        compression: str, requires_grad: bool, legacy_bfloat16: bool, threads: int, /
    ) -> WireOptions: ...

class WireTensor:
    tensor: Tensor
    requires_grad: bool

def serialize(tensor: Input, options: WireOptions, /) -> bytes: ...
def serialize_stream(tensor: Input, options: WireOptions, chunk_bytes: int, /) -> list[bytes]: ...
def deserialize(message: Buffer, threads: int, /) -> WireTensor: ...
def deserialize_stream(messages: Sequence[Buffer], threads: int, /) -> list[WireTensor]: ...

class OffloadEntry:
    name: str
    def load(self) -> Tensor: ...

def read_offload_folder(folder: bytes, /) -> list[OffloadEntry]: ...
def save_offload_folder(
    folder: bytes, tensors: Sequence[tuple[str, Input]], force: bool, /
) -> None: ...
