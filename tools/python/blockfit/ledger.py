"""Admission control for one replica's cache."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, NewType, cast

from blockfit._native import _core
from blockfit._request import encode
from blockfit.record import Record

Ticket = NewType("Ticket", int)


class LedgerUsage(NamedTuple):
    pages: int
    used_pages: int
    max_requests: int
    requests: int


class Ledger:
    """Counts the cache pages that a replica's requests hold. Thread-safe; never over-commits.

    A length that no release would make room for, or a ticket that was released already, raises
    InputError and changes nothing.
    """

    __slots__ = ("_native",)

    def __init__(self, plan: Record | Mapping[str, Any], *, pages: int | None = None) -> None:
        """`plan` is any plan or its `to_dict()`: one from `plan`, `search`, `place` or a fleet.

        `pages` is the number that the running engine reports, in place of the predicted one.
        """
        if not isinstance(plan, Record | Mapping):
            raise TypeError(f"a ledger needs a plan, not {type(plan).__name__}")
        self._native = _core.create_ledger(encode(plan), pages)

    def admit(
        self, tokens: int, *, prefix: Hashable = None, prefix_tokens: int = 0
    ) -> Ticket | None:
        """Reserves room for a request, or returns None if there is none until a release.

        Requests with an equal `prefix`, such as a system prompt, are charged once for their first
        `prefix_tokens`.
        """
        return cast("Ticket | None", self._native.admit(tokens, hash(prefix), prefix_tokens))

    def grow(self, ticket: Ticket, total_tokens: int) -> bool:
        """Lengthens a request to `total_tokens` in all, or returns False if there is no room."""
        return self._native.grow(ticket, total_tokens)

    def release(self, ticket: Ticket) -> None:
        """Frees a request's pages and ends its ticket."""
        self._native.release(ticket)

    def pages_for(self, tokens: int) -> int | None:
        """The pages that `admit` would take, or None for a length that it never admits."""
        return self._native.pages_for(tokens)

    def usage(self) -> LedgerUsage:
        return LedgerUsage(*self._native.usage())

    def __repr__(self) -> str:
        usage = self.usage()
        return f"<blockfit.Ledger: {usage.used_pages} of {usage.pages} pages in use>"
