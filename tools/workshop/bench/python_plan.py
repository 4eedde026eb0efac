"""Times the installed Python package, beside json.loads of the same plan's text."""

import json
import timeit
from collections.abc import Callable

import blockfit


def microseconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=2000, repeat=5)) / 2000 * 1e6


def main() -> None:
    model = blockfit.Model("llama-3.1-70b")

    def plan(concurrency: int = 8, suggest: bool = True) -> blockfit.PlanResult:
        return blockfit.plan(
            model, gpu="h100", gpus=4, context=32768, concurrency=concurrency, suggest=suggest
        )

    text = plan().render("json")
    ledger = blockfit.Ledger(plan())

    def admit_and_release() -> None:
        if ticket := ledger.admit(4096):
            ledger.release(ticket)

    baseline = microseconds(lambda: json.loads(text))
    cases: dict[str, Callable[[], object]] = {
        "plan(...).users": lambda: plan().users,
        "plan(...).to_dict()": lambda: plan().to_dict(),
        "a plan that does not fit": lambda: plan(500, suggest=False).users,
        "the same, with suggestions": lambda: plan(500).users,
        "admit and release": admit_and_release,
    }
    print(f"{'json.loads of a plan':<30}{baseline:8.2f} us")
    for label, call in cases.items():
        taken = microseconds(call)
        print(f"{label:<30}{taken:8.2f} us{taken / baseline:8.2f} x")


if __name__ == "__main__":
    main()
