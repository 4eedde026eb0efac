"""Checks that each C++ file of the product compiles alone, and that its headers compile together.

The build precompiles a prelude and joins a target's sources, and either can hide a missing
include. Here a file gets only such precompiled headers as it includes itself. Compiling all the
headers as one unit finds a name that two of them define, which a linker accepts in silence.
"""

import functools
import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.workshop.lint.clang import Clang

STATUS, FORMAT = "absl/status/statusor.h", "fmt/format.h"
# The slowest headers to parse, in the company that they keep. A file takes the first that it has.
PRELUDES = [
    (STATUS, FORMAT, "boost/json.hpp"),
    (STATUS, "boost/json.hpp"),
    (STATUS, "absl/container/flat_hash_map.h"),
    (STATUS, FORMAT),
    (STATUS,),
]
# These are only ever built with the prelude.
NOT_PRODUCT = ("tests/", "tools/workshop/", "tools/bazel/")


@functools.cache
def includes_of(file: str) -> frozenset[str]:
    """What a file includes, itself or through the project's headers."""
    direct = re.findall(r'^#include "(.+?)"', Path(file).read_text(), re.MULTILINE)
    project = (name for name in direct if name != file and Path(name).is_file())
    return frozenset(direct).union(*map(includes_of, project))


def include_lines(headers: tuple[str, ...] | list[str]) -> str:
    return "".join(f'#include "{header}"\n' for header in headers)


def prelude_for(file: str) -> tuple[str, ...]:
    return next((prelude for prelude in PRELUDES if includes_of(file) >= set(prelude)), ())


def is_checked_with_its_source(header: str, files: list[str]) -> bool:
    """Whether a source begins with the header, after a prelude that the header includes too."""
    source = header.removesuffix(".h") + ".cc"
    if source not in files or not includes_of(header) >= set(prelude_for(source)):
        return False
    return Path(source).read_text().partition("#include ")[2].startswith(f'"{header}"')


def main(given: list[str]) -> int:
    # A header named "-inl.h" is part of the source that includes it.
    files = [f for f in given if not f.startswith(NOT_PRODUCT) and not f.endswith("-inl.h")]
    if not files:
        return 0
    clang = Clang(files)
    sources = [
        source for source in clang.commands if source.endswith(".cc") and Path(source).is_file()
    ]
    if not sources:
        return 0
    preludes = {prelude: clang.precompiled(include_lines(prelude)) for prelude in PRELUDES}

    def users_of(file: str) -> list[str]:
        """The sources whose flags a file needs; none if this machine does not build it."""
        return [source for source in sources if source == file or file in includes_of(source)]

    def check(file: str, users: list[str], prelude: tuple[str, ...]) -> str:
        flags = (*clang.flags_of(users), *preludes.get(prelude, ()))
        return clang.findings("clang-22", "-fsyntax-only", "-w", *flags, "-x", "c++", file)

    users = {file: found for file in files if (found := users_of(file))}
    alone = [file for file in users if not is_checked_with_its_source(file, files)]
    with tempfile.NamedTemporaryFile("w") as unit, ThreadPoolExecutor(os.cpu_count()) as pool:
        unit.write(include_lines([file for file in users if file.endswith(".h")]))
        unit.flush()
        jobs = [pool.submit(check, unit.name, sources, ())]
        jobs += [pool.submit(check, file, users[file], prelude_for(file)) for file in alone]
        findings = "".join(job.result() for job in jobs)
    print(findings, end="")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
