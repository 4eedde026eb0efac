"""The C++ example, in a Bazel workspace of its own."""

import re
import shutil
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def test_another_workspace_can_depend_on_the_public_targets(repository, tmp_path, cold):
    workspace = shutil.copytree(CHECKOUT / "tools/examples/bazel", tmp_path / "scheduler")
    subprocess.run(["git", "clone", "--quiet", repository, workspace / "blockfit"], check=True)
    bazel = ["blockfit/bazelw", "--batch", f"--output_base={tmp_path / 'output'}"]
    if cold:
        printed = subprocess.check_output([*bazel, "run", "//:admit"], cwd=workspace, text=True)
        assert re.fullmatch(r"planned (\d+) users, admitted \1\n", printed)
        return
    # Another workspace can reuse none of this one's outputs. So this resolves every documented
    # target, and compiles the example and one generated library. //tests/tools/install runs it.
    documented = re.findall(r"`(@blockfit//.*?)`", (CHECKOUT / "docs/embedding.md").read_text())
    assert documented
    with (workspace / "BUILD.bazel").open("a") as build:
        build.write(f'cc_library(name = "documented", deps = {documented})\n')
    targets = ["--output_groups=compilation_outputs", "//:all", "@blockfit//configs/presets"]
    subprocess.run([*bazel, "build", *targets], cwd=workspace, check=True)
    assert list(workspace.glob("bazel-bin/_objs/admit/admit*.o"))
