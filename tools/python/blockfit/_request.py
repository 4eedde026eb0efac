"""Writes Python values as the JSON of a request."""

import json
import os
from collections.abc import Mapping
from typing import Any


def as_path(path: os.PathLike[str]) -> str:
    """Text that can only be a path. Path("./gpt2") reads "gpt2", which is a preset's name."""
    text = os.fsdecode(path)
    return text if text.startswith("/") else f"./{text}"


def _plain(value: Any) -> Any:
    """What JSON should hold for a value that it has no form for."""
    if isinstance(value, os.PathLike):
        return as_path(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, type):  # numpy.float16.
        return value.__name__
    if hasattr(value, "to_dict"):  # A transformers config, or a part of one.
        return value.to_dict()
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's numbers.
        return value.tolist()
    if type(value).__name__.lower().endswith("dtype"):  # torch.float16, numpy.dtype("float16").
        return str(value)
    raise TypeError(f"a request cannot hold a {type(value).__name__}")


encode = json.JSONEncoder(default=_plain, separators=(",", ":")).encode
