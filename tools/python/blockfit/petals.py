"""Stands in for `petals.server.block_utils`' two sizing functions, with the same arguments.

They build no block, so they take microseconds, and they work for every family that blockfit knows.
"""

from enum import Enum
from typing import Any

from blockfit.errors import InputError
from blockfit.model import Model, ModelSource
from blockfit.questions import size


class QuantType(Enum):
    """Petals' own enum serves as well: only a member's name is read."""

    NONE = 0
    INT8 = 1
    NF4 = 2


def resolve_block_dtype(config: Model | ModelSource, dtype: Any) -> Any:
    """`dtype` itself, unless it is "auto" or None: then the torch.dtype that the config implies."""
    if dtype not in ("auto", None):
        return dtype
    import torch  # Only here: the result is one of its objects.

    return getattr(torch, str(size(config, quant="none").dtype))


def get_block_size(
    config: Model | ModelSource,
    location: str,
    *,
    dtype: Any = None,
    quant_type: Enum | None = QuantType.NONE,
    eps: float = 0.01,
) -> int:
    """Petals' budget in bytes for one block in "memory" or on "disk".

    Where a model's blocks differ this is the largest one's, since Petals takes one for all.
    """
    if location == "disk":
        result = size(config, quant="none", eps=eps)
    elif location != "memory":
        raise InputError(f'location is {location!r}: expected "memory" or "disk"')
    elif dtype is None or quant_type is None:
        raise InputError('location "memory" needs a dtype and a quant_type')
    else:
        result = size(config, dtype=dtype, quant=quant_type.name, eps=eps)
    return max(getattr(block.budget, location) for block in result.blocks)
