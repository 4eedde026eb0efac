"""Finds where two answers differ."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

ABSENT = "(absent)"


@dataclass(frozen=True)
class Answer:
    status: int
    output: str
    errors: str


@dataclass(frozen=True)
class Difference:
    path: str  # Such as ".ranks[].cache_bytes". All the items of a list share one.
    old: Any
    new: Any
    added: bool = False  # A key that only the newer program has, which breaks no reader.


def json_differences(old: Any, new: Any, path: str = "") -> Iterator[Difference]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from json_differences(value, new.get(key, ABSENT), f"{path}.{key}")
        for key in new.keys() - old.keys():
            yield Difference(f"{path}.{key}", ABSENT, new[key], added=True)
    elif isinstance(old, list) and isinstance(new, list):
        for old_item, new_item in zip_longest(old, new, fillvalue=ABSENT):
            yield from json_differences(old_item, new_item, f"{path}[]")
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield Difference(path, old, new)


def text_differences(old: str, new: str, path: str) -> Iterator[Difference]:
    """Only the first line that differs, since one added line moves all the others."""
    for old_line, new_line in zip_longest(old.split("\n"), new.split("\n"), fillvalue=ABSENT):
        if old_line != new_line:
            yield Difference(path, old_line, new_line)
            return


def differences(old: Answer, new: Answer, output_format: str) -> Iterator[Difference]:
    if old.status != new.status:
        yield Difference("exit status", (old.status, old.errors), (new.status, new.errors))
        return
    yield from text_differences(old.errors, new.errors, "message")
    if old.output == new.output:
        return
    if output_format == "json" and old.output and new.output:
        yield from json_differences(json.loads(old.output), json.loads(new.output))
    else:
        yield from text_differences(old.output, new.output, output_format)
