"""The questions. Their options are the command line's flags, in snake_case."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from blockfit._native import _core
from blockfit._request import encode
from blockfit.model import Model, ModelSource
from blockfit.record import Result
from blockfit.results import PlaceResult, PlanResult, SearchResult, SizeResult

if TYPE_CHECKING:
    from typing import Unpack

    from blockfit.options import PlaceOptions, PlanOptions, SearchOptions, SizeOptions


def _answer(
    question: str, model: Model | ModelSource | None, options: Mapping[str, Any]
) -> _core.Answer:
    if isinstance(model, Model):
        return _core.ask(question, model._native, encode(options))
    return _core.ask(
        question, None, encode(options if model is None else {"model": model, **options})
    )


def size(model: Model | ModelSource, **options: Unpack[SizeOptions]) -> SizeResult:
    """The exact bytes of each block and of the whole model."""
    return SizeResult(_answer("size", model, options))


def plan(model: Model | ModelSource, **options: Unpack[PlanOptions]) -> PlanResult:
    """Whether the model fits on these GPUs, and for how many users."""
    return PlanResult(_answer("plan", model, options))


def search(model: Model | ModelSource, **options: Unpack[SearchOptions]) -> SearchResult:
    """The smallest set-ups that serve a workload, best first."""
    return SearchResult(_answer("search", model, options))


def place(model: Model | ModelSource | None = None, **options: Unpack[PlaceOptions]) -> PlaceResult:
    """Splits a model over unequal GPUs, or packs the models of a `fleet` onto its nodes."""
    return PlaceResult(_answer("place", model, options))


def ask(question: str, model: Model | ModelSource | None = None, **options: Any) -> Result:
    """Runs any command by name, such as "measure" or "calibrate"."""
    return Result(_answer(question, model, options))
