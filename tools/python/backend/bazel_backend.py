"""A PEP 517 backend that hands the build to ./bazelw, so that `pip install git+URL` works."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path


class UnsupportedOperation(Exception):
    """Tells the front end to build the wheel from the source tree."""


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("blockfit builds wheels from its repository, and has no sdist")


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, str] | None = None,
    metadata_directory: object = None,
) -> str:
    """The setting `output-base` names a folder that keeps Bazel's outputs for the next install."""
    # pip's isolation goes through PYTHONPATH, and is meant for this interpreter, not Bazel's.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if sys.version_info < (3, 12):
        environment["BLOCKFIT_PYTHON"] = sys.executable
    # pip deletes its clone afterwards, so leave neither a server nor an output tree behind.
    with tempfile.TemporaryDirectory(prefix="blockfit-build-") as folder:
        output_base = (config_settings or {}).get("output-base", f"{folder}/bazel")
        command = ["./bazelw", "--batch", f"--output_base={output_base}", "run"]
        command += ["--experimental_convenience_symlinks=ignore", "//:wheel", "--", folder]
        subprocess.run(command, check=True, env=environment)
        (wheel,) = Path(folder).glob("*.whl")
        shutil.move(wheel, Path(wheel_directory, wheel.name))
    return wheel.name
