"""accelerate's disk offload folders."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from blockfit._dense import Tensor, as_input
from blockfit._native import _tensors
from blockfit.errors import InputError

__all__ = ["load", "save"]


def save(
    folder: str | os.PathLike[str], tensors: Mapping[str, Any], *, force: bool = False
) -> None:
    """Writes every bit of the tensors. The folder appears whole or not at all.

    One that already holds files is an error, unless `save` wrote them all and `force` is set.
    """
    inputs = []
    for name, tensor in tensors.items():
        try:
            inputs.append((name, as_input(tensor)))
        except (InputError, TypeError) as error:
            raise type(error)(f"{name}: {error}") from None
    _tensors.save_offload_folder(os.fsencode(folder), inputs, force)


def load(folder: str | os.PathLike[str], names: Iterable[str] | None = None) -> dict[str, Tensor]:
    """Reads the folder's tensors into memory: all of them, or only those in `names`."""
    entries = {entry.name: entry for entry in _tensors.read_offload_folder(os.fsencode(folder))}
    wanted = list(entries if names is None else names)
    for name in wanted:
        if name not in entries:
            raise InputError(f"{os.fsdecode(folder)} has no tensor named {name!r}")
    return {name: Tensor(entries[name].load()) for name in wanted}
