"""Lists where an engine's flag table differs from its parser: what a release leaves to classify."""

import json
import sys
from argparse import ArgumentParser
from importlib import import_module

from tools.workshop.oracle.cases import ROOT

TAKES = {0: "nothing", None: "one", "?": "optional", "*": "several", "+": "several"}


def faults_of(engine: str, parser: ArgumentParser) -> list[str]:
    table = json.loads((ROOT / f"configs/engines/{engine}_flags.json").read_text())
    entries = {name: entry for entry in table["flags"] for name in entry["names"]}
    faults = []
    parsed = set[str]()
    for action in parser._actions:
        names = [name for name in action.option_strings if not name.startswith("--no-")]
        parsed.update(action.option_strings)
        if not names or "--help" in names:
            continue
        entry = entries.get(names[0])
        if entry is None:
            summary = " ".join((action.help or "").split())[:200]
            faults.append(f"to classify: {', '.join(names)}: {summary}")
            continue
        takes, listed = TAKES.get(action.nargs, "several"), entry.get("takes", "one")
        # A switch that may be given a value is refused with one, since that could turn it off.
        if (
            "unmodelled" not in entry
            and listed != takes
            and (listed, takes) != ("nothing", "optional")
        ):
            faults.append(f"{names[0]} takes {takes}")
    for name in entries.keys() - parsed - table["removed"].keys():
        # The parser itself rewrites -O3, and completes an abbreviation.
        if name.startswith("--") and not any(flag.startswith(name) for flag in parsed):
            faults.append(f"to list as removed: {name}")
    return sorted(faults)


def main(engine: str) -> int:
    parser = import_module(f"tools.workshop.oracle.ask_{engine}").SERVE_PARSER
    faults = faults_of(engine, parser)
    print("\n".join(faults) or f"the table has all {len(parser._actions) - 1} flags")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
