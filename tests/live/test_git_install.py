"""`pip install git+URL` into an environment that has nothing else."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def commit_working_tree(repository):
    """Makes a repository of the files that git would add, so that edits are tested too."""
    subprocess.run(["git", "init", "--quiet", repository], check=True)
    git = ["git", f"--git-dir={repository / '.git'}", f"--work-tree={CHECKOUT}"]
    git += ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run([*git, "add", "--all"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "--message=Test"], check=True)


def copy_compiled_outputs(output_base):
    """Bazel checks these against the clone's sources, and compiles only what differs."""
    built = Path(os.environ["BLOCKFIT_OUTPUT_BASE"])
    for part in ("action_cache", "execroot/blockfit/bazel-out/k8-opt/bin"):
        unused = shutil.ignore_patterns("tests", "*.runfiles")
        shutil.copytree(built / part, output_base / part, symlinks=True, ignore=unused)


def test_pip_builds_the_package_from_a_git_url(tmp_path, cold):
    repository, output_base, venv = tmp_path / "blockfit", tmp_path / "bazel", tmp_path / "venv"
    commit_working_tree(repository)
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = [sys.executable, "-m", "pip", "--python", venv, "install", "--no-index"]
    install += ["--no-cache-dir", "--verbose", f"git+{repository.as_uri()}"]
    if not cold:
        copy_compiled_outputs(output_base)
        install.append(f"--config-settings=output-base={output_base}")
    subprocess.run(install, env=clean, check=True)
    shutil.rmtree(output_base, ignore_errors=True)

    code = "import blockfit; print(blockfit.size('gpt2').render('json'))"
    for command in (
        [venv / "bin/python", "-c", code],
        [venv / "bin/blockfit", "size", "gpt2", "--format=json"],
    ):
        assert json.loads(subprocess.check_output(command, env={}))["parameters"] == 124_439_808
