"""Holds the field suites that still fall short of their targets to the figures that they reach.

usage: floors.py CHECK_SCRIPT BLOCKFIT

When a figure improves, tighten it here. A suite that meets its targets moves to .ci/run.
"""

import math
import re
import subprocess
import sys

# For each suite's words: a pattern of its summary, and the bounds of its figure.
FLOORS: dict[str, list[tuple[str, float, float]]] = {
    # Two of the five configs lack their FP8 scheme. The other three lines cannot fit as they stand.
    "commands": [(r"(\d+) of \d+ answered", 167, math.inf), (r"(\d+) said to run", 0, 5)],
    # The one count that differs is Qwen3-ASR's, for which transformers builds another model.
    "configs": [
        (r"(\d+) of \d+ answered", 133, math.inf),
        (r"(\d+) of \d+ counts exact", 91, math.inf),
        (r"(\d+) wrong", 0, 1),
    ],
}


def main(script: str, blockfit: str) -> int:
    slipped = False
    for suite, floors in FLOORS.items():
        command = [sys.executable, script, blockfit, *suite.split()]
        summary = subprocess.run(
            command, stdout=subprocess.PIPE, text=True, check=False
        ).stdout.splitlines()[-1]
        print(summary)
        for pattern, least, most in floors:
            found = re.search(pattern, summary)
            if found is None or not least <= float(found[1]) <= most:
                print(f"  slipped: '{pattern}' must be from {least} to {most}")
                slipped = True
    return int(slipped)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
