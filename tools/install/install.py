"""Installs the files of a manifest, with the shared libraries that they need, under PREFIX."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.install.prefix import (
    NOTICE,
    NOTICE_HEADING,
    check_replaceable,
    exit_on_stop_signals,
    is_elf,
    user_path,
    write_prefix,
)


def install(manifest: Path, prefix: Path) -> None:
    """Replaces files only once all are ready, and by renaming, which spares running programs."""
    prefix.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=prefix, prefix=".installing-") as folder:
        stage = Path(folder)
        write_prefix(manifest, stage)
        names = [path.relative_to(stage) for path in stage.rglob("*") if path.is_file()]
        notice = prefix / NOTICE
        installed = notice.is_file() and notice.read_bytes().startswith(NOTICE_HEADING.encode())

        def is_earlier(target: Path) -> bool:
            # pip, or the user, may have put a script of the same name over the program.
            return installed and is_elf(target) == is_elf(stage / target.relative_to(prefix))

        for name in names:
            check_replaceable(prefix / name, is_earlier)
        # The notice goes first, so that the next run recognises an interrupted one's files.
        for name in sorted(names, key=lambda name: name != NOTICE):
            (prefix / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).replace(prefix / name)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, usage="./bazelw run //:install -- PREFIX")
    parser.add_argument("manifest", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("prefix", metavar="PREFIX", type=user_path, help="made if it is missing")
    arguments = parser.parse_args()
    exit_on_stop_signals()
    try:
        install(arguments.manifest, arguments.prefix)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"cannot install into {arguments.prefix}: {error}", file=sys.stderr)
        return 2 if isinstance(error, FileExistsError) else 3
    print(f"Installed into {arguments.prefix}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
