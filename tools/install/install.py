"""Installs the files of a manifest, with the shared libraries that they need, under PREFIX."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.install.prefix import user_path, write_prefix


def install(manifest: Path, prefix: Path) -> None:
    """Replaces files only once all are ready, and by renaming, which spares running programs."""
    prefix.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=prefix, prefix=".installing-") as folder:
        stage = Path(folder)
        write_prefix(manifest, stage)
        for file in [path for path in stage.rglob("*") if path.is_file()]:
            target = prefix / file.relative_to(stage)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, usage="./bazelw run //:install -- PREFIX")
    parser.add_argument("manifest", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("prefix", metavar="PREFIX", type=user_path, help="made if it is missing")
    arguments = parser.parse_args()
    try:
        install(arguments.manifest, arguments.prefix)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"cannot install into {arguments.prefix}: {error}", file=sys.stderr)
        return 3
    print(f"Installed into {arguments.prefix}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
