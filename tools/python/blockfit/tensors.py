"""Quantized tensors: bitsandbytes' NF4, INT8 and blockwise 8-bit, and TransformerEngine's FP8."""

from __future__ import annotations

from typing import Any, Generic, Literal, TypeVar, overload

from blockfit._dense import Tensor, as_input, dtype_name
from blockfit._native import _tensors
from blockfit.errors import InputError

__all__ = [
    "Blockwise8BitTensor",
    "DelayedScaling",
    "Fp8Tensor",
    "Int8Tensor",
    "Nf4Tensor",
    "QuantizedTensor",
    "Tensor",
    "dequantize",
    "quantize",
]

_Native = TypeVar("_Native", bound="_tensors._Quantized")
_AbsmaxNative = TypeVar("_AbsmaxNative", bound="_tensors._AbsmaxQuantized")


class QuantizedTensor(Generic[_Native]):
    """What all formats have. `dtype` and `shape` are those of the values it stands for."""

    def __init__(self, native: _Native) -> None:
        self._native = native
        self.dtype: str = native.dtype
        self.shape: tuple[int, ...] = tuple(native.shape)

    @property
    def codes(self) -> Tensor:
        return Tensor(self._native.codes, read_only=True)

    @property
    def nbytes(self) -> int:
        """Every byte that the format keeps resident, scales and tables included."""
        return self._native.nbytes

    def to_numpy(self) -> Any:
        """The dequantized values."""
        return dequantize(self).to_numpy()

    def to_torch(self) -> Any:
        """The dequantized values."""
        return dequantize(self).to_torch()

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"blockfit.{name}(dtype={self.dtype!r}, shape={self.shape}, nbytes={self.nbytes})"


class _AbsmaxTensor(QuantizedTensor[_AbsmaxNative]):
    @property
    def absmax(self) -> Tensor:
        return Tensor(self._native.absmax, read_only=True)


class Nf4Tensor(_AbsmaxTensor[_tensors.Nf4Tensor]):
    """NF4 in blocks of 64, whose `absmax` are 8-bit codes themselves."""

    @property
    def nested_absmax(self) -> Tensor:
        return Tensor(self._native.nested_absmax, read_only=True)

    @property
    def offset(self) -> float:
        return self._native.offset


class Int8Tensor(_AbsmaxTensor[_tensors.Int8Tensor]):
    """LLM.int8, in rows along the last dimension. `codes` and `absmax` are its CB and SCB."""


class Blockwise8BitTensor(_AbsmaxTensor[_tensors.Blockwise8BitTensor]):
    """One byte a value, in blocks of 4096."""


class DelayedScaling:
    """The scale of one FP8 tensor, taken from the largest magnitudes of earlier steps."""

    def __init__(
        self,
        format: str = "e4m3",
        *,
        margin: int = 0,
        history_length: int = 1024,
        amax_rule: Literal["max", "most_recent"] = "max",
    ) -> None:
        self._native = _tensors.DelayedScaling.create(format, margin, history_length, amax_rule)

    @property
    def scale(self) -> float:
        """What the next cast multiplies by: 1 until the first step has ended."""
        return self._native.scale

    @property
    def history(self) -> list[float]:
        """The current step's amax, then those of earlier steps from the oldest to the latest."""
        return self._native.history

    def end_step(self) -> None:
        """Computes the next scale and rolls the history."""
        self._native.end_step()


class Fp8Tensor(QuantizedTensor[_tensors.Fp8Tensor]):
    """FP8 codes and one `scale_inv`. Every write drops the cached transpose."""

    @classmethod
    def quantize(
        cls,
        tensor: Any,
        format: str | None = None,
        *,
        scaling: DelayedScaling | None = None,
        power_of_two_scale: bool = False,
        cache_transpose: bool = False,
        threads: int = 1,
    ) -> Fp8Tensor:
        """Casts to "e4m3" or "e5m2": by default the format of `scaling`, or else the first.

        Without `scaling`, the scale comes from the tensor's own largest magnitude.
        """
        delayed = scaling._native if scaling else None
        format = format or (delayed.format if delayed else "e4m3")
        return cls(
            _tensors.Fp8Tensor.quantize(
                as_input(tensor), format, cache_transpose, power_of_two_scale, delayed, threads
            )
        )

    @property
    def format(self) -> str:
        return self._native.format

    @property
    def scale_inv(self) -> float:
        return self._native.scale_inv

    @property
    def has_cached_transpose(self) -> bool:
        return self._native.has_cached_transpose

    def write(
        self, tensor: Any, *, scaling: DelayedScaling | None = None, threads: int = 1
    ) -> None:
        """Replaces all values, and takes a new scale as `quantize` does."""
        self._native.write(as_input(tensor), scaling._native if scaling else None, threads)

    def write_rows(self, first: int, rows: Any, *, threads: int = 1) -> None:
        """Replaces the rows from `first` on. The scale stays, so larger values saturate."""
        self._native.write_rows(first, as_input(rows), threads)

    def transposed(self, *, threads: int = 1) -> Tensor:
        """A matrix's codes, transposed. They are kept if it was made with `cache_transpose`."""
        return Tensor(self._native.transposed(threads), read_only=True)

    def drop_transpose(self) -> None:
        self._native.drop_transpose()


@overload
def quantize(tensor: Any, format: Literal["nf4"] = ..., threads: int = ...) -> Nf4Tensor: ...
@overload
def quantize(tensor: Any, format: Literal["int8"], threads: int = ...) -> Int8Tensor: ...
@overload
def quantize(
    tensor: Any, format: Literal["blockwise-8bit"], threads: int = ...
) -> Blockwise8BitTensor: ...
@overload
def quantize(
    tensor: Any, format: Literal["fp8", "fp8-e4m3", "fp8-e5m2"], threads: int = ...
) -> Fp8Tensor: ...
@overload
def quantize(tensor: Any, format: str, threads: int = ...) -> QuantizedTensor[Any]: ...
def quantize(tensor: Any, format: str = "nf4", threads: int = 1) -> QuantizedTensor[Any]:
    """Quantizes a bfloat16, float16 or float32 tensor from NumPy or PyTorch, read in place.

    `format` is "nf4", "int8", "blockwise-8bit", "fp8-e4m3" (or "fp8") or "fp8-e5m2".
    `Fp8Tensor.quantize` has more options.
    """
    match format.lower().replace("_", "-"):
        case "nf4":
            return Nf4Tensor(_tensors.Nf4Tensor.quantize(as_input(tensor), threads))
        case "int8":
            return Int8Tensor(_tensors.Int8Tensor.quantize(as_input(tensor), threads))
        case "blockwise-8bit":
            return Blockwise8BitTensor(
                _tensors.Blockwise8BitTensor.quantize(as_input(tensor), threads)
            )
        case "fp8" | "fp8-e4m3":
            return Fp8Tensor.quantize(tensor, "e4m3", threads=threads)
        case "fp8-e5m2":
            return Fp8Tensor.quantize(tensor, "e5m2", threads=threads)
    raise InputError(
        f"unknown format {format!r}; use nf4, int8, blockwise-8bit, fp8-e4m3 or fp8-e5m2"
    )


def dequantize(tensor: QuantizedTensor[Any], dtype: Any = None, threads: int = 1) -> Tensor:
    """The values that `tensor` stands for, in its own dtype unless another is given."""
    if not isinstance(tensor, QuantizedTensor):
        raise TypeError(f"expected a result of blockfit.quantize, not {type(tensor).__name__}")
    name = tensor.dtype if dtype is None else dtype_name(dtype)
    return Tensor(tensor._native.dequantize(name, threads))
