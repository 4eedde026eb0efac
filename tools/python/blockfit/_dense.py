"""Dense tensors on their way in from NumPy or PyTorch, and back out. Both are optional."""

from __future__ import annotations

import sys
from typing import Any

from blockfit._native import _tensors
from blockfit.errors import InputError


class Tensor:
    """Values in blockfit's memory, as dequantizing, deserializing and loading return them."""

    def __init__(
        self, native: _tensors.Tensor, *, requires_grad: bool = False, read_only: bool = False
    ) -> None:
        self.dtype: str = native.dtype
        self.shape: tuple[int, ...] = tuple(native.shape)
        self.requires_grad = requires_grad
        self.data: memoryview = native.data.toreadonly() if read_only else native.data

    @property
    def nbytes(self) -> int:
        return self.data.nbytes

    def to_numpy(self) -> Any:
        """An array that shares the memory. NumPy lacks bfloat16 and FP8: they widen to float32."""
        import numpy as np

        if self.dtype.startswith(("bfloat", "float8")):
            return Tensor(_tensors.widen(as_input(self))).to_numpy()
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = self.to_numpy()
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def to_torch(self) -> Any:
        """A tensor that shares the memory, or copies it if read-only: PyTorch has no such flag."""
        import torch

        dtype = getattr(torch, self.dtype)
        if self.nbytes == 0:
            return torch.empty(self.shape, dtype=dtype, requires_grad=self.requires_grad)
        data = bytearray(self.data) if self.data.readonly else self.data
        tensor = torch.frombuffer(data, dtype=dtype).reshape(self.shape)
        return tensor.requires_grad_(self.requires_grad)

    def __repr__(self) -> str:
        return f"blockfit.Tensor(dtype={self.dtype!r}, shape={self.shape})"


def dtype_name(dtype: Any) -> str:
    """The name of a PyTorch dtype, a NumPy dtype or scalar type, or a string."""
    return dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")


def as_input(tensor: Any) -> _tensors.Input:
    """Borrows a tensor's memory. Only one that is not row-major and little-endian is copied."""
    if isinstance(tensor, Tensor):
        return _tensors.Input(tensor.data, tensor.dtype, tensor.shape)

    # Whoever holds such an object has imported its library.
    torch, np = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and isinstance(tensor, torch.Tensor):
        if tensor.device.type != "cpu" or tensor.layout != torch.strided or tensor.is_quantized:
            raise InputError(
                "the tensor must be dense and on the CPU, "
                f"not {tensor.dtype} in layout {tensor.layout} on {tensor.device}"
            )
        packed = tensor.detach().resolve_conj().resolve_neg().contiguous()
        flat = packed.as_strided([packed.numel()], [1]).view(torch.uint8)
        return _tensors.Input(flat, dtype_name(tensor.dtype), tensor.shape)
    if np and isinstance(tensor, (np.ndarray, np.generic)):
        if tensor.dtype.hasobject:
            raise InputError("an array of Python objects is no tensor")
        packed = np.ascontiguousarray(tensor, tensor.dtype.newbyteorder("<"))
        return _tensors.Input(packed.reshape(-1).view(np.uint8), tensor.dtype.name, tensor.shape)
    raise TypeError(f"expected a NumPy array or a PyTorch tensor, not {type(tensor).__name__}")
