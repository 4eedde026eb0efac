"""Puts the same seeded requests to two blockfit programs, and reports where the answers differ.

Exits with 1 if any do. A JSON key that only NEW has is listed apart, and is no failure.
"""

import argparse
import contextlib
import hashlib
import json
import os
import shlex
import subprocess
import sys
import zlib
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from pathlib import Path

from tools.workshop.compare import models
from tools.workshop.compare.differences import Answer, Difference, differences
from tools.workshop.compare.requests import KINDS, Draw, Request, Subjects

TIMEOUT_SECONDS = 120
Examples = dict[str, list[tuple[Request, Difference]]]


@dataclass(frozen=True)
class Program:
    path: Path
    cache: Path | None = None  # A folder that keeps this program's answers.

    def ask(self, *words: str) -> Answer:
        if self.cache is None:
            return self.run(words)
        file = self.cache / hashlib.sha256(repr(words).encode()).hexdigest()
        with contextlib.suppress(FileNotFoundError, zlib.error):  # Absent, or half written.
            return Answer(*json.loads(zlib.decompress(file.read_bytes())))
        answer = self.run(words)
        file.write_bytes(zlib.compress(json.dumps(astuple(answer)).encode(), level=1))
        return answer

    def run(self, words: tuple[str, ...]) -> Answer:
        done = subprocess.run(
            [self.path, *words],
            env={"HF_HUB_OFFLINE": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
        return Answer(done.returncode, done.stdout, done.stderr)


def gather_subjects(old: Program, folders: list[Path], files: models.Files) -> Subjects:
    """The models that the older program can size, and its GPUs."""
    pools = []
    for source in (models.presets(), models.fixtures(files), models.configs_under(folders, files)):
        sized = ((name, config, old.ask("size", name, "--format=json")) for name, config in source)
        pools.append(
            [
                models.describe(name, config, json.loads(size.output))
                for name, config, size in sized
                if size.status == 0
            ]
        )
    gpus = json.loads(old.ask("list", "gpus", "--format=json").output)["gpus"]
    memory = {gpu["name"]: gpu["memory_bytes"] for gpu in gpus}
    return Subjects([pool for pool in pools if pool], memory, files)


def choose_requests(subjects: Subjects, options: argparse.Namespace) -> list[Request]:
    draws = (Draw(subjects, f"{options.seed}/{index}") for index in range(options.count))
    requests = [draw.request() for draw in draws if draw.kind in (options.only or KINDS)]
    if not options.only or "size" in options.only:
        # Whatever is drawn, every tensor of every model is compared.
        everyone = (model.name for pool in subjects.pools for model in pool)
        words = (("size", name, "--tensors", "--format=json") for name in everyone)
        requests += [Request("size", each, "json") for each in words][: options.count // 5]
    return list(dict.fromkeys(requests))


def print_examples(title: str, examples: Examples, most: int) -> None:
    if examples:
        print(f"\n{title}")
    for place, found in sorted(examples.items(), key=lambda item: -len(item[1])):
        print(f"  {place}: {len(found)} requests")
        for request, difference in sorted(found, key=lambda pair: len(pair[0].words))[:most]:
            print(f"      {shlex.join(request.words)}")
            print(f"        old: {difference.old!s:.400}\n        new: {difference.new!s:.400}")


def compare(
    old: Program, new: Program, requests: list[Request], options: argparse.Namespace
) -> int:
    def put(request: Request) -> tuple[bool, dict[str, Difference]]:
        before, after = old.ask(*request.words), new.ask(*request.words)
        found = reversed(list(differences(before, after, request.output_format)))
        return before.status in (0, 1), {difference.path: difference for difference in found}

    answered: Counter[str] = Counter()
    differing: Counter[str] = Counter()
    changed: Examples = defaultdict(list)
    added: Examples = defaultdict(list)
    with ThreadPoolExecutor(options.jobs) as pool:
        for request, (was_answered, found) in zip(requests, pool.map(put, requests), strict=True):
            answered[request.kind] += was_answered
            differing[request.kind] += any(not difference.added for difference in found.values())
            for path, difference in found.items():
                examples = added if difference.added else changed
                examples[f"{request.words[0]} {path}"].append((request, difference))

    print(f"{'':<12}{'requests':>10}{'answered':>10}{'differ':>10}")
    for kind, count in Counter(request.kind for request in requests).most_common():
        print(f"{kind:<12}{count:>10}{answered[kind]:>10}{differing[kind]:>10}")
    print(f"{'all':<12}{len(requests):>10}{answered.total():>10}{differing.total():>10}")
    print_examples("Keys that only the newer program has", added, 0)
    print_examples("Differences", changed, options.examples)
    return 1 if changed or not answered.total() else 0


def main(words: list[str]) -> int:
    home = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser()
    parser = argparse.ArgumentParser(prog="tools/workshop/compare/run", description=__doc__)
    parser.add_argument("old", metavar="OLD", type=Path)
    parser.add_argument("new", metavar="NEW", type=Path)
    parser.add_argument(
        "--configs",
        metavar="FOLDER",
        type=Path,
        nargs="+",
        default=[],
        help="also ask about every config.json below these",
    )
    parser.add_argument("--only", nargs="+", choices=KINDS, help="keep only these kinds of request")
    parser.add_argument("--count", type=int, default=5000, help="the requests to draw")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--examples", type=int, default=1, help="to show for each difference")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument(
        "--cache",
        type=Path,
        default=home / "blockfit/compare",
        help="keeps the requests' files and OLD's answers",
    )
    options = parser.parse_args(words)

    answers = options.cache / hashlib.sha256(options.old.read_bytes()).hexdigest()[:16]
    files = models.Files(options.cache.absolute() / "files")
    for folder in (answers, files.folder):
        folder.mkdir(parents=True, exist_ok=True)
    old, new = Program(options.old.absolute(), answers), Program(options.new.absolute())
    requests = choose_requests(gather_subjects(old, options.configs, files), options)
    return compare(old, new, requests, options)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
