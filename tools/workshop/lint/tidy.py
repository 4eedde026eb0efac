"""Runs clang-tidy on the given source files, with the flags that Bazel compiles them with.

Parsing the libraries' headers takes ten times as long as checking a file. So the prelude is
precompiled, and each folder is first checked as one translation unit. A folder that does not
compile that way, as when two private helpers share a name, is checked file by file.
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

PRELUDE = Path("tools/bazel/prelude.h")
Flags = tuple[str, ...]


def bazel(*words: str) -> str:
    command = ["./bazelw", *words, "--noshow_progress", "--ui_event_filters=-info"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def package_of(source: str) -> str:
    folders = Path(source).parents
    return "/".join(next(folder for folder in folders if (folder / "BUILD.bazel").exists()).parts)


def compile_commands(sources: list[str]) -> dict[str, list[str]]:
    """GCC's command for each source that this machine builds."""
    packages = " + ".join(sorted({f"//{package_of(source)}:all" for source in sources}))
    query = f"mnemonic(CppCompile, {packages})"
    graph = json.loads(bazel("aquery", query, "--output=jsonproto", "--noinclude_artifacts"))
    commands = (action["arguments"] for action in graph.get("actions", []))
    return {command[command.index("-c") + 1]: command for command in commands}


def toolchain_flags(gcc: Path) -> Flags:
    """Points clang at the environment's standard library and headers."""
    prefix, target = gcc.parent.parent, gcc.name.removesuffix("-gcc")
    return (
        f"--target={target}",
        f"--gcc-toolchain={prefix}",
        f"--sysroot={prefix}/{target}/sysroot",
        f"-isystem{prefix}/include",
        *("-std=c++20", "-DNDEBUG", "-DNDEBUG_SANITIZER"),
    )


def own_flags(command: list[str]) -> list[str]:
    """A command's include paths and macros, one word each."""
    words = (a + b if a in ("-iquote", "-isystem", "-I") else a for a, b in pairwise(command))
    kept = (word for word in words if word.startswith(("-iquote", "-isystem", "-I", "-D")))
    return [word for word in kept if not word.startswith(("-D_FORTIFY_SOURCE", "-D__"))]


def precompile(flags: Flags, folder: Path) -> Path:
    """The prelude for clang, which is made once and kept in `folder`."""
    text = PRELUDE.read_text()
    header = folder / f"prelude-{hashlib.sha256(f'{flags}{text}'.encode()).hexdigest()[:12]}.h"
    compiled = header.with_suffix(".pch")
    if not compiled.exists():
        header.write_text(f"#pragma clang system_header\n{text}")
        parts = ("-DBLOCKFIT_PRELUDE_JSON", "-DBLOCKFIT_PRELUDE_TEST")
        options = ("-fpch-instantiate-templates", "-w", "-x", "c++-header")
        subprocess.run(["clang-22", *flags, *parts, *options, header, "-o", compiled], check=True)
    return compiled


@dataclass(frozen=True)
class Tidy:
    root: str
    flags: Flags
    commands: dict[str, list[str]]

    def findings(self, file: str, sources: list[str]) -> str:
        own = dict.fromkeys(flag for source in sources for flag in own_flags(self.commands[source]))
        config = f"--config-file={Path.cwd()}/.clang-tidy"
        command = ["clang-tidy", "--quiet", config, file, "--", *self.flags, *own]
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True, check=False)
        return (done.stdout or done.stderr).replace(f"{self.root}/", "") if done.returncode else ""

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
    commands = compile_commands(sources)
    folders = defaultdict(list)
    for source in sources:
        if source in commands:
            folders[Path(source).parent].append(source)
        else:
            print(f"{source}: not built on this machine, so not checked")
    if not folders:
        return 0
    flags = toolchain_flags(Path(next(iter(commands.values()))[0]))
    flags += ("-include-pch", str(precompile(flags, Path(sys.prefix))))
    tidy = Tidy(bazel("info", "execution_root"), flags, commands)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if all(list(pool.map(tidy.passes, folders.values()))) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
