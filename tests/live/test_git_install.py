"""`pip install git+URL` into an environment that has nothing else."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path


def not_reusable(folder, names):
    """Tests are not needed, and links lead back to the checkout."""
    return [name for name in names if name == "tests" or Path(folder, name).is_symlink()]


def copy_compiled_outputs(output_base):
    """Bazel checks these against the clone's sources, and compiles only what differs."""
    built = Path(os.environ["BLOCKFIT_OUTPUT_BASE"])
    for part in ("action_cache", "execroot/blockfit/bazel-out/k8-opt/bin"):
        shutil.copytree(built / part, output_base / part, ignore=not_reusable)


def test_pip_builds_the_package_from_a_git_url(repository, tmp_path, cold):
    output_base, venv = tmp_path / "bazel", tmp_path / "venv"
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
