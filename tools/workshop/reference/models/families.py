"""Reads, completes and writes family files."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from observe import BUILT_AS, Json
from transformers import CONFIG_MAPPING

ROOT = Path(__file__).resolve().parents[4]
COLUMNS = 100


def built_in() -> dict[str, Json]:
    paths = sorted((ROOT / "configs/families").glob("*.json"))
    return {path.stem: json.loads(path.read_text()) for path in paths}


def ancestors(family: Json, known: dict[str, Json]) -> list[Json]:
    """Oldest first."""
    if "parent" not in family:
        return []
    parent = known[family["parent"]]
    return [*ancestors(parent, known), parent]


def merged(lineage: list[Json], table: str) -> Json:
    return {name: value for entry in lineage for name, value in entry.get(table, {}).items()}


def read_settings(lineage: list[Json]) -> Json:
    """The defaults of the settings that come from the config."""
    read: Json = {}
    for entry in lineage:
        read |= entry.get("defaults", {})
        read = {name: value for name, value in read.items() if name not in entry.get("fixed", {})}
    return read


def class_defaults(model_type: str) -> Json:
    """The keys of transformers' config class, aliases included, with their defaults."""
    config_class = CONFIG_MAPPING[BUILT_AS.get(model_type, model_type)]
    fields = {
        field.name: field.default
        for field in dataclasses.fields(config_class)
        if field.default is not dataclasses.MISSING
    }
    aliases = config_class.attribute_map.items()
    return fields | {alias: fields[key] for alias, key in aliases if key in fields}


def with_class_defaults(family: Json, known: dict[str, Json]) -> Json:
    """The family, with the class's default for each setting where its parent has another."""
    lineage = [*ancestors(family, known), family]
    inherited, keys = read_settings(lineage[:-1]), merged(lineage, "keys")
    fields = class_defaults(family["model_type"])
    defaults = {}
    for name, value in read_settings(lineage).items():
        given = (fields[key] for key in keys.get(name, [name]) if key in fields)
        default = value if name == "rope_parameters" else next(given, value)
        if name not in inherited or inherited[name] != default:
            defaults[name] = default
    return family | {"defaults": defaults}


def without_inherited_traits(family: Json, known: dict[str, Json]) -> Json:
    """Equal tensors do not show that engines and loaders treat two families alike."""
    lineage = ancestors(family, known)
    traits = {name: False for name, has in merged(lineage, "traits").items() if has}
    loaders = [entry["loader"] for entry in lineage if "loader" in entry]
    loader = {"loader": False} if loaders and loaders[-1] is not False else {}
    return family | {"traits": traits} | loader


def layout(value: Any, indent: int = 0, column: int = 0) -> str:
    """JSON with as much on each line as fits."""
    flat = json.dumps(value)
    if not isinstance(value, dict | list) or (indent and column + len(flat) < COLUMNS):
        return flat
    pairs = value.items() if isinstance(value, dict) else [(None, item) for item in value]
    margin = " " * (indent + 2)
    lines: list[str] = []
    after_scalar = False
    for key, item in pairs:
        label = "" if key is None else f"{json.dumps(key)}: "
        text = label + layout(item, len(margin), len(margin + label))
        scalar = indent > 0 and not isinstance(item, dict) and "\n" not in text
        if scalar and after_scalar and len(lines[-1] + text) + 2 < COLUMNS:
            lines[-1] += f", {text}"
        else:
            lines.append(margin + text)
        after_scalar = scalar
    return f"{flat[0]}\n" + ",\n".join(lines) + f"\n{' ' * indent}{flat[-1]}"


def family_text(family: Json) -> str:
    """Without the tables that are empty."""
    return layout({key: value for key, value in family.items() if value != {}}) + "\n"
