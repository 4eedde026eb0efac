"""Runs clang-tidy on the given source files, with the flags that Bazel compiles them with.

Parsing the libraries' headers takes ten times as long as checking a file. So the prelude is
precompiled, and each folder is first checked as one translation unit. A folder that does not
compile that way, as when two private helpers share a name, is checked file by file.
"""

import os
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tools.workshop.lint.clang import Clang, Flags

PRELUDE = Path("tools/bazel/prelude.h")
EVERY_PART = "#define BLOCKFIT_PRELUDE_JSON\n#define BLOCKFIT_PRELUDE_TEST\n"


@dataclass(frozen=True)
class Tidy:
    clang: Clang
    prelude: Flags

    def findings(self, file: str, sources: list[str]) -> str:
        command = ("clang-tidy", "--quiet", f"--config-file={Path.cwd()}/.clang-tidy", file, "--")
        return self.clang.findings(*command, *self.clang.flags_of(sources), *self.prelude)

    def passes(self, sources: list[str]) -> bool:
        if len(sources) > 1:
            with tempfile.NamedTemporaryFile("w", suffix=".cc") as unit:
                unit.writelines(f'#include "{source}"  // NOLINT\n' for source in sources)
                unit.flush()
                together = self.findings(unit.name, sources)
            if "clang-diagnostic-error" not in together:
                print(together, end="", flush=True)
                return not together
        findings = "".join(self.findings(source, [source]) for source in sources)
        print(findings, end="", flush=True)
        return not findings


def main(sources: list[str]) -> int:
    clang = Clang(sources)
    folders = defaultdict(list)
    for source in sources:
        if source in clang.commands:
            folders[Path(source).parent].append(source)
        else:
            print(f"{source}: not built on this machine, so not checked")
    if not folders:
        return 0
    tidy = Tidy(clang, clang.precompiled(EVERY_PART + PRELUDE.read_text()))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if all(list(pool.map(tidy.passes, folders.values()))) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
