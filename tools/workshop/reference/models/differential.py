"""Compares blockfit with transformers on seeded random configs; exits 1 if they ever disagree."""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

from make_fixtures import model_types
from observe import Json, fold, observe
from vary import draw, head_classes

DROPS = (0.0, 0.05, 0.2, 0.5)
REFUSED_BY_NAME = re.compile(
    "add_cross_attention|is_moe|this class's head|tied to the local|position_embedding.weight empty"
)
# Such models can be built, but no forward pass works. Small ones are run to show that.
CANNOT_RUN = re.compile(r"cannot be shared|there are only \d+ experts")


def ask(blockfit: str, config: Json, family: Path | None) -> Json | str:
    """blockfit's answer, or the message with which it refused."""
    flags = ["--quant", "none", "--dtype", "bfloat16", "--tensors", "--format", "json"]
    command = [blockfit, "size", "-", *flags, *(["--family", str(family)] if family else [])]
    done = subprocess.run(command, input=json.dumps(config), capture_output=True, text=True)
    if done.returncode not in (0, 2):
        raise RuntimeError(f"exit status {done.returncode} on {json.dumps(config)}: {done.stderr}")
    return json.loads(done.stdout) if done.returncode == 0 else done.stderr.strip()


def listed_tensors(answer: Json) -> Iterator[tuple[str, list[int], int]]:
    for tensor in answer["tensors"]:
        name, uses = tensor["name"].replace("*", "0"), max(1, len(tensor["blocks"]))
        if tensor["part"] == "prediction":
            continue
        if tensor["stacked"]:
            yield name, [tensor["count"], *tensor["shape"]], uses
        else:
            yield name, tensor["shape"], tensor["count"] * uses


def differences(answer: Json, seen: Json) -> Iterator[str]:
    caches = [block["cache"] for block in answer["blocks"]]
    ours = {
        "parameters": answer["parameters"],
        "block_parameters": [block["parameters"] for block in answer["blocks"]],
        "cache": [
            (
                c["elements_per_token"],
                c["elements_per_token"] and (c["window"] or 0),
                c["state_bytes"] > 0,
            )
            for c in caches
        ],
    }
    cache = seen["cache"] and [(row[0], row[1], sum(row[2:]) > 0) for row in seen["cache"]]
    for key, value in ours.items():
        theirs = cache if key == "cache" else seen[key]
        if theirs is not None and value != theirs:
            yield f"{key}: blockfit {value}, transformers {theirs}"
    if seen["tensors"] is not None:
        listed, saved = fold(listed_tensors(answer)), seen["tensors"]
        for name in sorted(listed.keys() | saved.keys()):
            if listed.get(name) != saved.get(name):
                yield f"{name}: blockfit {listed.get(name)}, transformers {saved.get(name)}"


def compare(blockfit: str, config: Json, family: Path | None) -> tuple[str, list[str]]:
    """The outcome, and what differs."""
    answer = ask(blockfit, config, family)
    try:
        seen = observe(config)
    except Exception:
        return "transformers refuses", []
    if isinstance(answer, dict):
        found = list(differences(answer, seen))
        return ("differs" if found else "equal"), found
    if (
        REFUSED_BY_NAME.search(answer)
        or seen["runs"] is False
        or (seen["runs"] is None and CANNOT_RUN.search(answer))
    ):
        return "rightly refused", []
    return "differs", [answer]


def check(blockfit: str, types: list[str], seed: int, cases: int, family: Path | None) -> int:
    """Prints each difference and a summary, and returns the exit status."""
    outcomes: Counter[str] = Counter()
    for model_type in types:
        for case in range(cases):
            random = Random(f"{seed} {model_type} {case}")
            config = draw(model_type, random, DROPS[case % len(DROPS)])
            if case % 3 and (classes := head_classes(model_type)):
                config["architectures"] = [random.choice(classes)]
            outcome, found = compare(blockfit, config, family)
            outcomes[outcome] += 1
            if found:
                print(
                    f"{model_type} case {case}: {json.dumps(config)}",
                    *found[:8],
                    sep="\n  ",
                    flush=True,
                )
    print(", ".join(f"{number} {outcome}" for outcome, number in outcomes.most_common()))
    return 1 if outcomes["differs"] or not outcomes["equal"] else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blockfit", help="the program to check")
    parser.add_argument("types", nargs="*", help="model types; all by default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=20, help="for each type")
    parser.add_argument("--family", type=Path, help="a family file that is not built in")
    args = parser.parse_intermixed_args()
    return check(args.blockfit, args.types or model_types(), args.seed, args.cases, args.family)


if __name__ == "__main__":
    sys.exit(main())
