"""Drafts a family file from the model that transformers builds on the meta device.

The draft is a child of the built-in family whose tensors are nearest. Tensors that still differ are
dropped or added, with shapes and conditions fitted to several random configs. The draft is then
checked on other configs, and the exit status is 1 if it needs more work.
"""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from itertools import combinations_with_replacement
from math import prod
from pathlib import Path
from random import Random
from typing import NamedTuple

import families
from differential import ask, check, listed_tensors
from observe import Json, fold, observe
from vary import draw

SAMPLES = 10
FACTORS = (1, 2, 3, 4)
# A name, with "{}" for its numbers, to its shape and the number of such tensors.
Tensors = dict[str, tuple[tuple[int, ...], int]]


class Sample(NamedTuple):
    config: Json
    tensors: Tensors
    layers: int


def by_name(folded: dict[str, int]) -> Tensors:
    pairs = ((key.split(" "), copies) for key, copies in folded.items())
    return {
        name: (tuple(int(extent) for extent in shape.split("x") if extent), copies)
        for (name, shape), copies in pairs
    }


def draw_samples(model_type: str) -> list[Sample]:
    random = Random(f"draft {model_type}")
    samples = []
    for _ in range(6 * SAMPLES):
        config = draw(model_type, random, drop=0)
        with contextlib.suppress(Exception):  # Not every random config can be built.
            seen = observe(config)
            samples.append(Sample(config, by_name(seen["tensors"]), len(seen["block_parameters"])))
        if len(samples) == SAMPLES:
            return samples
    sys.exit(f"transformers builds too few random configs of {model_type}; teach vary.py its keys")


class Drafter:
    def __init__(self, blockfit: str, model_type: str, path: Path) -> None:
        self.blockfit, self.model_type, self.path = blockfit, model_type, path
        self.known = families.built_in()
        self.samples = draw_samples(model_type)

    def child_of(self, parent: str) -> Json:
        family: Json = {"version": 1, "model_type": self.model_type, "parent": parent}
        # A parent may know the key of a setting, such as attention_bias, and not read it.
        lineage = families.ancestors(family, self.known)
        bound = families.merged(lineage, "defaults") | families.merged(lineage, "fixed")
        fields = families.class_defaults(self.model_type)
        family["defaults"] = {
            name: None
            for name, keys in families.merged(lineage, "keys").items()
            if name not in bound and fields.keys() & set(keys)
        }
        family = families.with_class_defaults(family, self.known)
        return families.without_inherited_traits(family, self.known)

    def answers(self, family: Json, samples: list[Sample]) -> list[Json]:
        """blockfit's answers, in which a refusal has no tensors."""
        self.path.write_text(families.family_text(family))
        answers = (ask(self.blockfit, sample.config, self.path) for sample in samples)
        return [answer if isinstance(answer, dict) else {"tensors": []} for answer in answers]

    def nearest_parent(self) -> str:
        def distance(parent: str) -> tuple[int, int]:
            family, samples = self.child_of(parent), self.samples[:3]
            differing = sum(
                len(tensors_of(answer).items() ^ sample.tensors.items())
                for answer, sample in zip(self.answers(family, samples), samples, strict=True)
            )
            return differing, len(families.ancestors(family, self.known))

        multimodal = {
            name
            for name, family in self.known.items()
            if any("text" in entry for entry in [*families.ancestors(family, self.known), family])
        }
        related = {
            name
            for name, family in self.known.items()
            if self.known.get(self.model_type) in [*families.ancestors(family, self.known), family]
        }
        return min(sorted(self.known.keys() - multimodal - related), key=distance)

    def readable_keys(self, family: Json, kind: type) -> list[str]:
        """The keys of one type that every sample has, and that a formula can read by that name."""
        lineage = [*families.ancestors(family, self.known), family]
        read = families.read_settings(lineage)
        taken = families.merged(lineage, "fixed").keys() - read.keys()
        taken |= {
            name for name, keys in families.merged(lineage, "keys").items() if name not in keys
        }
        return [
            key
            for key in families.class_defaults(self.model_type)
            if key not in taken
            and not key.endswith("_id")
            and all(type(sample.config.get(key)) is kind for sample in self.samples)
        ]

    def fit_extent(self, family: Json, extents: list[tuple[Json, int]]) -> str | int | None:
        """The simplest product of keys that gives each config its extent."""
        if len({extent for _, extent in extents}) == 1:
            return extents[0][1]
        for size in (1, 2, 3):
            for keys in combinations_with_replacement(self.readable_keys(family, int), size):
                for factor in FACTORS:
                    if all(factor * prod(c[key] for key in keys) == n for c, n in extents):
                        self.declare(family, keys)
                        return " * ".join(keys if factor == 1 else (str(factor), *keys))
        return None

    def fit_condition(self, family: Json, holds: list[bool]) -> Json | None:
        """A module's "if", where one switch says in which samples it applies."""
        if all(holds):
            return {}
        for key in self.readable_keys(family, bool):
            for wanted, formula in ((True, key), (False, f"not {key}")):
                if [sample.config[key] is wanted for sample in self.samples] == holds:
                    self.declare(family, (key,))
                    return {"if": formula}
        return None

    def declare(self, family: Json, keys: tuple[str, ...]) -> None:
        read = families.read_settings([*families.ancestors(family, self.known), family])
        defaults = families.class_defaults(self.model_type)
        family["defaults"] |= {key: defaults[key] for key in keys if key not in read}

    def fit_tensor(self, family: Json, name: str, leaf: str) -> Json | None:
        having = [sample for sample in self.samples if name in sample.tensors]
        shape = [
            self.fit_extent(family, [(s.config, s.tensors[name][0][axis]) for s in having])
            for axis in range(len(having[0].tensors[name][0]))
        ]
        condition = self.fit_condition(family, [name in s.tensors for s in self.samples])
        if condition is None or None in shape:
            return None
        stem = leaf.removesuffix(".weight")
        kind = "parameter" if stem == leaf else {1: "norm", 2: "linear"}.get(len(shape), "weight")
        return {kind: stem} | condition | {"shape": shape}

    def amendments(self, family: Json) -> Iterator[tuple[str, Json]]:
        """The parts to extend, each with a module that mends one tensor."""
        answers = self.answers(family, self.samples)
        ours = [tensors_of(answer) for answer in answers]
        pairs = list(zip(ours, self.samples, strict=True))
        differing = {name for mine, s in pairs for name, _ in mine.items() ^ s.tensors.items()}
        for name in sorted(differing):
            _, in_block, leaf = name.partition(".{}.")
            part, leaf = ("block", leaf) if in_block else ("after_blocks", name)
            copies = [(s.tensors[name][1], s.layers) for s in self.samples if name in s.tensors]
            if not all(name in s.tensors for mine, s in pairs if name in mine):
                for holder in [part] if in_block else ["before_blocks", part]:
                    yield holder, {"drop": leaf}
            if not copies:
                continue
            regular = all(found == (layers if in_block else 1) for found, layers in copies)
            module = self.fit_tensor(family, name, leaf) if regular else None
            if module is None:
                print(f"No formula fits {name}.", file=sys.stderr)
            else:
                yield part, module

    def write(self, parent: str | None) -> None:
        family = self.child_of(parent or self.nearest_parent())
        extend: dict[str, list[Json]] = {}
        for part, module in self.amendments(family):
            extend.setdefault(part, []).append(module)
        self.path.write_text(families.family_text(family | {"extend": extend}))


def tensors_of(answer: Json) -> Tensors:
    return by_name(fold(listed_tensors(answer)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blockfit", help="the program that sizes the drafts")
    parser.add_argument("type", help="a model type that transformers knows")
    parser.add_argument("output", type=Path, help="the family file to write, which must be new")
    parser.add_argument("--parent", help="the nearest built-in family by default")
    parser.add_argument("--cases", type=int, default=20, help="the configs to check the draft on")
    args = parser.parse_args()
    if args.output.exists():
        parser.error(f"{args.output} exists already")
    Drafter(args.blockfit, args.type, args.output).write(args.parent)
    return check(args.blockfit, [args.type], 0, args.cases, args.output)


if __name__ == "__main__":
    sys.exit(main())
