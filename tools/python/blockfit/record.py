"""Typed views of an answer's JSON. Members become Python objects only when they are read."""

import copy
import functools
import typing
from typing import TYPE_CHECKING, Any, Literal

from blockfit._native import _core


def _record_type(annotation: Any) -> "type[Record] | None":
    """The class in an annotation such as `Rank`, `list[Rank]` or `Rank | None`."""
    for argument in typing.get_args(annotation):
        if found := _record_type(argument):
            return found
    return annotation if Record in getattr(annotation, "__mro__", ()) else None


@functools.cache
def _member_types(owner: type) -> "dict[str, type[Record] | None]":
    return {name: _record_type(hint) for name, hint in typing.get_type_hints(owner).items()}


class Record:
    """A JSON object whose members are attributes. A subclass's annotations give their types."""

    def __init__(self, fields: Any) -> None:
        self._fields = fields

    def to_dict(self) -> dict[str, Any]:
        """The JSON object, as the command line prints it."""
        return copy.deepcopy(self._fields)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and self.to_dict() == other.to_dict()

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.to_dict()]

    def __repr__(self) -> str:
        plain = (
            f"{key}={value!r}"
            for key, value in self.to_dict().items()
            if not isinstance(value, dict | list)
        )
        return f"<{type(self).__name__} {' '.join(plain)}>"

    if not TYPE_CHECKING:  # So that a type checker reports a misspelt member.

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_"):
                raise AttributeError(name)
            try:
                value = self._fields[name]
            except KeyError:
                raise AttributeError(f"this {type(self).__name__} has no {name!r}") from None
            if value is not None and (record := _member_types(type(self)).get(name)):
                value = list(map(record, value)) if isinstance(value, list) else record(value)
            self.__dict__[name] = value
            return value


class Result(Record):
    """The answer to a question."""

    _fields: _core.Answer

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--format json`."""
        return self._fields.copy()

    def render(self, format: Literal["text", "json", "markdown", "html"] = "text") -> str:
        """The report that the command prints."""
        return self._fields.render(format)

    @property
    def passes(self) -> bool:
        """Whether the command's `--check` passes: for a plan, whether it fits."""
        return self._fields.passes

    def __str__(self) -> str:
        return self.render()

    def _repr_markdown_(self) -> str:
        return self.render("markdown")
