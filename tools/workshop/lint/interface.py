"""Checks that other workspaces can depend on the libraries that the manual lists, and no others."""

import re
import sys
from pathlib import Path

from tools.workshop.lint.clang import bazel

MANUAL = Path("docs/embedding.md")


def main() -> int:
    text = MANUAL.read_text()
    labels = re.findall(r"`@blockfit(//.*?)`", text)
    documented = {label if ":" in label else f"{label}:{Path(label).name}" for label in labels}
    # Any target of another repository stands for a user's.
    public = set(bazel("query", "visible(@conda//:fmt, kind(cc_library, //...))").split())
    faults = [f"{label} is public, but not in {MANUAL}" for label in public - documented]
    faults += [f"{label} is in {MANUAL}, but not public" for label in documented - public]
    headers = re.findall(r"`((?:planner|quant|tools)/\S+\.h)`", text)
    faults += [
        f"{header} is in {MANUAL}, but absent" for header in headers if not Path(header).exists()
    ]
    for fault in sorted(faults):
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
