"""The C++ example, in a Bazel workspace of its own."""

import re
import shutil
import subprocess
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "tools/examples/bazel"


def test_another_workspace_can_depend_on_the_public_targets(repository, tmp_path, cold):
    workspace = shutil.copytree(EXAMPLE, tmp_path / "scheduler")
    subprocess.run(["git", "clone", "--quiet", repository, workspace / "blockfit"], check=True)
    bazel = ["blockfit/bazelw", "--batch", f"--output_base={tmp_path / 'output'}"]
    if cold:
        printed = subprocess.check_output([*bazel, "run", "//:admit"], cwd=workspace, text=True)
        assert re.fullmatch(r"planned (\d+) users, admitted \1\n", printed)
        return
    # Another workspace can reuse none of this one's outputs. So this resolves the example's whole
    # graph, and compiles the example and one generated library. //tests/tools/install runs it.
    targets = ["--output_groups=compilation_outputs", "//:admit", "@blockfit//configs/presets"]
    subprocess.run([*bazel, "build", *targets], cwd=workspace, check=True)
    assert list(workspace.glob("bazel-bin/_objs/admit/admit*.o"))
