"""Runs clang's tools with the flags that Bazel gives GCC."""

import hashlib
import json
import re
import subprocess
import sys
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

Flags = tuple[str, ...]


def bazel(*words: str) -> str:
    command = ["./bazelw", *words, "--noshow_progress", "--ui_event_filters=-info,-warning"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def package_of(file: str) -> str:
    folders = Path(file).parents
    return "/".join(next(folder for folder in folders if (folder / "BUILD.bazel").exists()).parts)


def compile_commands(files: Iterable[str]) -> dict[str, list[str]]:
    """GCC's command for each source of the files' packages that this machine builds."""
    packages = " + ".join(sorted({f"//{package_of(file)}:all" for file in files}))
    query = ("aquery", f"mnemonic(CppCompile, {packages})", "--config=separate")
    graph = json.loads(bazel(*query, "--output=jsonproto", "--noinclude_artifacts"))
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


class Clang:
    def __init__(self, files: Iterable[str]) -> None:
        self.commands = compile_commands(files)
        self.root = bazel("info", "execution_root")

    @property
    def flags(self) -> Flags:
        return toolchain_flags(Path(next(iter(self.commands.values()))[0]))

    def flags_of(self, sources: Iterable[str]) -> Flags:
        """All that these sources need, were they one unit."""
        own = (flag for source in sources for flag in own_flags(self.commands[source]))
        # The execution root links only the repositories that the last build used.
        return (
            *self.flags,
            *(re.sub(r"^(-\w+?)(external/)", r"\1../../\2", flag) for flag in dict.fromkeys(own)),
        )

    def precompiled(self, text: str) -> Flags:
        """Flags that include `text` first. It is compiled once, and kept with the lint tools."""
        name = hashlib.sha256(f"{self.flags}{text}".encode()).hexdigest()[:12]
        header = Path(sys.prefix, f"prelude-{name}.h")
        compiled = header.with_suffix(".pch")
        if not compiled.exists():
            header.write_text(f"#pragma clang system_header\n{text}")
            options = ("-fpch-instantiate-templates", "-w", "-x", "c++-header")
            subprocess.run(["clang-22", *self.flags, *options, header, "-o", compiled], check=True)
        return ("-include-pch", str(compiled))

    def findings(self, *command: str) -> str:
        """What a failing command says; empty if it succeeds."""
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True, check=False)
        said = done.stdout or done.stderr or f"{command[0]} exited with {done.returncode}\n"
        return said.replace(f"{self.root}/", "") if done.returncode else ""
