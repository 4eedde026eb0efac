"""Packs the GPU check as one archive, for a machine that has only a driver and cuBLAS."""

import argparse
import sys
import tarfile
import tempfile
from pathlib import Path

from tools.install.prefix import user_path, write_prefix

NAME = "blockfit-gpu-check"
MAX_BYTES = 40_000_000


def pack(manifest: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    # Beside its destination, so that the archive appears whole or not at all.
    with tempfile.TemporaryDirectory(dir=folder) as work:
        prefix, archive = Path(work, NAME), Path(work, f"{NAME}.tar.gz")
        write_prefix(manifest, prefix)
        with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
            tar.add(prefix, NAME)
        if archive.stat().st_size > MAX_BYTES:
            sys.exit(
                f"the archive has {archive.stat().st_size:,} bytes, over the limit of {MAX_BYTES:,}"
            )
        return archive.replace(folder / archive.name)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./bazelw run //tools/workshop/gpu_check --", description=__doc__
    )
    parser.add_argument("manifest", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("folder", nargs="?", default=".", help="where to write the archive")
    arguments = parser.parse_args()
    try:
        archive = pack(arguments.manifest, user_path(arguments.folder))
    except OSError as error:
        sys.exit(f"cannot write the archive: {error}")
    print(f"Wrote {archive} ({archive.stat().st_size / 1e6:.1f} MB). On a machine with a GPU:")
    print(f"  tar xzf {archive.name} && {NAME}/bin/check")


if __name__ == "__main__":
    main()
