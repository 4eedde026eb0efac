"""mypy on the installed package, whose options and results are generated, and on a user's code."""

import subprocess
from pathlib import Path

import blockfit

ROOT = Path(__file__).parents[2]
# In strict mode an ignore that silences nothing is an error, so each one asserts a complaint.
PROGRAM = """
from pathlib import Path
from typing import Literal, assert_type

import blockfit
from blockfit.options import PlanOptions
from blockfit.results import Rank

options: PlanOptions = {"gpu": "h100", "context": "32K", "hf_overrides": {"rope_theta": 9}}
plan = blockfit.plan("gpt2", **options)
assert_type(plan.verdict, Literal["fits", "tight", "no"])
assert_type(plan.ranks, list[Rank])
assert_type(plan.min_utilization, float | None)
assert_type(blockfit.place("gpt2", gpu=["l4", "t4"]).replicas[0].ranks[0].device, int)
blockfit.quantize_checkpoint("gpt2", output=Path("out"), family=[Path("family.json")])

plan.user  # type: ignore[attr-defined]
blockfit.plan("gpt2", contex=1)  # type: ignore[call-arg]
blockfit.plan("gpt2", tp="two")  # type: ignore[arg-type]
"""


def test_mypy_accepts_the_package_and_finds_a_users_mistakes(tmp_path):
    command = ["tools/bazel/environment.sh", "tools/workshop/lint/environment.yml"]
    mypy = Path(subprocess.check_output(command, cwd=ROOT, text=True).strip(), "bin/mypy")
    (tmp_path / "blockfit").symlink_to(Path(blockfit.__file__).parent)
    (tmp_path / "program.py").write_text(PROGRAM)
    # PyTorch is optional, and what comes from it has no type.
    flags = ["--strict", "--ignore-missing-imports", "--no-warn-return-any"]
    subprocess.run([mypy, *flags, "program.py"], cwd=tmp_path, env={}, check=True)
