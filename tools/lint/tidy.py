"""Runs clang-tidy on the given source files, with the flags that Bazel compiles them with."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

VALUE_FLAGS = ("-iquote", "-isystem", "-I")
JOINED_FLAGS = (*VALUE_FLAGS, "-D", "-U", "-std=")


def bazel(*words: str) -> str:
    command = ["./bazelw", *words, "--noshow_progress", "--ui_event_filters=-info"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def clang_flags(gcc_command: list[str]) -> list[str]:
    """The flags that decide what the code means, and GCC's own standard library."""
    prefix = Path(gcc_command[0]).parent.parent
    target = Path(gcc_command[0]).name.removesuffix("-gcc")
    flags = [f"--target={target}", f"--gcc-toolchain={prefix}", f"--sysroot={prefix}/{target}/sysroot"]
    for before, word in zip(gcc_command, gcc_command[1:], strict=False):
        if word.startswith(JOINED_FLAGS) or before in VALUE_FLAGS:
            flags.append(word)
    return [*flags, "-U_FORTIFY_SOURCE"]


def compile_flags(sources: list[str]) -> dict[str, list[str]]:
    """Each source's flags. One that this machine does not build, as without CUDA, has none."""
    packages = " + ".join(sorted({f"//{package_of(Path(source))}:all" for source in sources}))
    query = f"mnemonic(CppCompile, {packages})"
    graph = json.loads(bazel("aquery", query, "--output=jsonproto", "--noinclude_artifacts"))
    commands = (action["arguments"] for action in graph.get("actions", []))
    return {command[command.index("-c") + 1]: clang_flags(command) for command in commands}


def package_of(source: Path) -> str:
    folder = next(folder for folder in source.parents if (folder / "BUILD.bazel").exists())
    return "/".join(folder.parts)


def main(sources: list[str]) -> int:
    flags = compile_flags(sources)
    root = bazel("info", "execution_root")

    def tidy(source: str) -> bool:
        command = ["clang-tidy", "--quiet", f"--config-file={Path.cwd()}/.clang-tidy", source]
        done = subprocess.run([*command, "--", *flags[source]], cwd=root, capture_output=True, text=True)
        if done.returncode != 0:
            print((done.stdout or done.stderr).replace(root + "/", ""), flush=True)
        return done.returncode == 0

    for source in sorted(set(sources) - flags.keys()):
        print(f"{source}: not built here, so not checked")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if all(list(pool.map(tidy, flags.keys() & sources))) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
