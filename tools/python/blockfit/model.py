"""A model, loaded once for many questions."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from blockfit._native import _core
from blockfit._request import as_path, encode


class Config(Protocol):
    """A transformers config."""

    def to_dict(self) -> dict[str, Any]: ...


# A preset, a path, a Hub id, or a config: as text, as a dict, or as transformers holds it.
ModelSource = str | os.PathLike[str] | Mapping[str, Any] | Config


class Model:
    """A parsed model. Immutable, so threads may share it."""

    __slots__ = ("_native",)

    def __init__(
        self,
        source: ModelSource,
        *,
        revision: str | None = None,
        family: Sequence[str | os.PathLike[str]] = (),
        headers: bool = False,
    ) -> None:
        """Loads `source`.

        Args:
            source: A preset, a path, a Hub id, or a config.
            revision: A Hub model's branch, tag or commit.
            family: Files that describe more model families.
            headers: Read a Hub model's checkpoint headers, even where its config is enough.
        """
        if isinstance(source, os.PathLike):
            source = as_path(source)
        name = source if isinstance(source, str) else encode(source)
        options = {"revision": revision, "family": family, "headers": headers}
        self._native = _core.load_model(name, encode(options))

    @property
    def name(self) -> str:
        return self._native.name

    @property
    def model_type(self) -> str:
        return self._native.model_type

    def __repr__(self) -> str:
        return f"<blockfit.Model {self.name!r} ({self.model_type})>"
