"""blockfit tells whether a model fits on a set of GPUs, and for how many users."""

import importlib
from typing import TYPE_CHECKING

from blockfit.errors import Error, InputError, ResourceError

__all__ = ["Error", "InputError", "ResourceError"]

# These load the kernels and protobuf, which a scheduler has no use for, so they load on first use.
_LAZY_MODULES = ("offload", "petals", "tensors", "wire")
_TENSOR_NAMES = (
    "Blockwise8BitTensor",
    "DelayedScaling",
    "Fp8Tensor",
    "Int8Tensor",
    "Nf4Tensor",
    "Tensor",
    "dequantize",
    "quantize",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _LAZY_MODULES:
            return importlib.import_module(f"blockfit.{name}")
        if name in _TENSOR_NAMES:
            return getattr(importlib.import_module("blockfit.tensors"), name)
        raise AttributeError(f"module 'blockfit' has no attribute {name!r}")
