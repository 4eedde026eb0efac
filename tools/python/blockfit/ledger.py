"""Admission control for one replica's cache."""

from typing import NamedTuple, NewType, cast

from blockfit._native import _core
from blockfit.results import PlanResult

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

    def __init__(self, plan: PlanResult, *, pages: int | None = None) -> None:
        """`pages` is the number that the running engine reports, in place of the predicted one."""
        if not isinstance(plan, PlanResult):
            raise TypeError(
                f"a ledger needs the result of blockfit.plan, not {type(plan).__name__}"
            )
        self._native = _core.create_ledger(plan._fields, pages)

    def admit(self, tokens: int) -> Ticket | None:
        """Reserves room for a request, or returns None if there is none until a release."""
        return cast("Ticket | None", self._native.admit(tokens))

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
