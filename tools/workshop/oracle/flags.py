"""Lists where vLLM's flag table differs from its real parser: what a new release leaves to classify."""

import json
import sys

from tools.workshop.oracle.ask_vllm import SERVE_PARSER
from tools.workshop.oracle.cases import ROOT

TAKES = {0: "nothing", None: "one", "?": "optional", "*": "several", "+": "several"}


def main() -> int:
    table = json.loads((ROOT / "configs/engines/vllm_flags.json").read_text())
    entries = {name: entry for entry in table["flags"] for name in entry["names"]}
    faults = []
    parsed = set()
    for action in SERVE_PARSER._actions:
        names = [name for name in action.option_strings if not name.startswith("--no-")]
        parsed.update(action.option_strings)
        if not names or "--help" in names:
            continue
        entry = entries.get(names[0])
        if entry is None:
            faults.append(
                f"to classify: {', '.join(names)}: {' '.join((action.help or '').split())[:200]}"
            )
        elif "unmodelled" not in entry and entry.get("takes", "one") != TAKES[action.nargs]:
            faults.append(f"{names[0]} takes {TAKES[action.nargs]}")
    for name in entries.keys() - parsed - table["removed"].keys():
        # The parser itself rewrites -O3, and completes an abbreviation.
        if name.startswith("--") and not any(flag.startswith(name) for flag in parsed):
            faults.append(f"to list as removed: {name}")
    print("\n".join(sorted(faults)) or f"the table has all {len(parsed)} spellings")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
