"""Packs the Python package, the programs and their libraries as a wheel in FOLDER."""

import argparse
import base64
import hashlib
import sys
import tempfile
import zipfile
from pathlib import Path

import tomllib
from tools.install.prefix import check_replaceable, exit_on_stop_signals, user_path, write_prefix

# The glibc of the sysroot in environment.yml.
PLATFORM = "manylinux_2_28_x86_64"


def write_metadata(folder: Path, version: str, tag: str) -> None:
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    metadata = [
        "Metadata-Version: 2.4",
        f"Name: {project['name']}",
        f"Version: {version}",
        f"Summary: {project['description']}",
        f"Requires-Python: {project['requires-python']}",
        f"License-Expression: {project['license']}",
        "License-File: LICENSE",
    ]
    scripts = [f"{name} = {function}" for name, function in project["scripts"].items()]
    files = {
        "METADATA": metadata,
        "WHEEL": ["Wheel-Version: 1.0", "Root-Is-Purelib: false", f"Tag: {tag}"],
        "entry_points.txt": ["[console_scripts]", *scripts],
        "licenses/LICENSE": Path("LICENSE").read_text().splitlines(),
    }
    (folder / "licenses").mkdir(parents=True)
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")


def pack(tree: Path, record: str, wheel: Path) -> None:
    """Zips `tree`, and lists each file's checksum in the entry named `record`."""
    rows = []
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(path for path in tree.rglob("*") if path.is_file()):
            name, data = file.relative_to(tree).as_posix(), file.read_bytes()
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            rows.append(f"{name},sha256={digest},{len(data)}\n")
            archive.write(file, name)
        archive.writestr(record, "".join(rows) + f"{record},,\n")


def is_our_wheel(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, "blockfit/bin/blockfit").exists()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, usage="./bazelw run //:wheel -- FOLDER")
    parser.add_argument("--manifest", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--version-file", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--abi", required=True, help=argparse.SUPPRESS)
    parser.add_argument("folder", metavar="FOLDER", type=user_path, help="made if it is missing")
    arguments = parser.parse_args()

    version = arguments.version_file.read_text().strip()
    release, tag = f"blockfit-{version}", f"{arguments.abi}-{PLATFORM}"
    wheel = arguments.folder / f"{release}-{tag}.whl"
    try:
        check_replaceable(wheel, is_our_wheel)
    except FileExistsError as error:
        print(error, file=sys.stderr)
        return 2
    exit_on_stop_signals()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=arguments.folder, prefix=".packing-") as folder:
        tree, partial = Path(folder, "tree"), Path(folder, "wheel")
        # The package's folder is a prefix too, so programs find their plugins as usual.
        write_prefix(arguments.manifest, tree / "blockfit")
        write_metadata(tree / f"{release}.dist-info", version, tag)
        pack(tree, f"{release}.dist-info/RECORD", partial)
        partial.replace(wheel)
    print(wheel)
    return 0


if __name__ == "__main__":
    sys.exit(main())
