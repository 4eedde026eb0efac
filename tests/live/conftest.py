import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="build from nothing; takes many minutes")


@pytest.fixture
def cold(request):
    return request.config.getoption("--cold")


@pytest.fixture
def repository(tmp_path, cold):
    """A git repository of the files that git would add here, so that edits are tested too."""
    path = tmp_path / "repository"
    subprocess.run(["git", "init", "--quiet", path], check=True)
    git = ["git", f"--git-dir={path / '.git'}", f"--work-tree={CHECKOUT}"]
    git += ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run([*git, "add", "--all"], check=True)
    # It may name a cache, which then holds the compiled objects in place of the output tree.
    if not cold and (CHECKOUT / "user.bazelrc").exists():
        subprocess.run([*git, "add", "--force", CHECKOUT / "user.bazelrc"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "--message=Test"], check=True)
    return path
