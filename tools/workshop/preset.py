"""Writes a preset: what blockfit needs of a model's config, and no more.

usage: preset.py BLOCKFIT FOLDER HUB_ID [NAME]

FOLDER has the model's config.json and, for ModelOpt, its hf_quant_config.json. A key is dropped,
or a list of modules shortened, only if the tensors, the cache and a plan stay as they were.
"""

import functools
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
ROOT = Path(__file__).resolve().parents[2]
WIDTH = 100
SCHEME = "quantization_config"
DEFAULTED = "The config leaves these to the defaults"
LAYER_NUMBER = re.compile(r"(?<=\.)\d+(?=[.*]|$)")


@functools.cache
def known_words() -> set[str]:
    """Every word that a recipe or a reader of configs has. Other keys cannot matter."""
    recipes = [f"configs/{kind}/*.json" for kind in ("families", "parts", "towers")]
    readers = [f"planner/{step}/*.[ch]*" for step in ("model", "recipe", "spec")]
    files = [file for pattern in recipes + readers for file in ROOT.glob(pattern)]
    return {word for file in files for word in re.findall(r"\w+", file.read_text())}


def sections(config: Json) -> Iterator[Json]:
    yield config
    for key, value in list(config.items()):
        if isinstance(value, dict) and key.endswith("_config"):
            yield from sections(value)


class Trimmer:
    """Changes a config step by step, and undoes each step that changes an answer."""

    def __init__(self, blockfit: str, config: Json) -> None:
        self.blockfit, self.config = blockfit, config
        self.spell_out_defaults()
        self.size, self.plan = self.sized(), self.planned()

    def ask(self, command: str, *flags: str) -> Json:
        words = [self.blockfit, command, "-", "--format", "json", *flags]
        done = subprocess.run(
            words, input=json.dumps(self.config), capture_output=True, text=True, check=False
        )
        return json.loads(done.stdout) if done.returncode == 0 else {"refused": done.stderr}

    def sized(self) -> Json:
        return self.ask("size", "--tensors")

    def planned(self) -> Json:
        return self.ask("plan", "--gpu", "h200", "--gpu-memory", "4TiB", "--suggest=false")

    def spell_out_defaults(self) -> None:
        size = self.sized()
        if "refused" in size:
            raise SystemExit(size["refused"])
        for note in (note for note in size["notes"] if note.startswith(DEFAULTED)):
            for path, value in re.findall(r"([\w.]+) \((\d+)\)", note):
                *parents, key = path.split(".")
                section = functools.reduce(lambda at, name: at[name], parents, self.config)
                section[key] = int(value)

    def attempt(self, section: Json, changed: Json, plan: bool = True) -> None:
        if changed == section:
            return
        before = dict(section)
        section.clear()
        section.update(changed)
        if self.sized() != self.size or (plan and self.planned() != self.plan):
            section.clear()
            section.update(before)

    def drop(self, section: Json, keys: list[str]) -> None:
        self.attempt(section, {key: value for key, value in section.items() if key not in keys})

    def shorten(self, scheme: Json, key: str) -> None:
        """Entries that differ only in a block's number go, or become one wildcard."""
        groups: dict[str, list[str]] = {}
        for name in scheme[key]:
            groups.setdefault(LAYER_NUMBER.sub("*", name).replace("**", "*"), []).append(name)
        for wildcard, names in groups.items():
            entries = scheme[key]
            rest = [name for name in entries if name not in names]
            patterns = [wildcard, f"{wildcard}.*"] if len(names) > 1 else []
            for added in ([], *([pattern] for pattern in patterns)):
                shorter: Any = rest + added
                if isinstance(entries, dict):
                    shorter = {name: entries.get(name, entries[names[0]]) for name in shorter}
                if scheme[key] is entries:
                    self.attempt(scheme, {**scheme, key: shorter}, plan=False)

    def trim(self) -> Json:
        for section in sections(self.config):
            self.drop(section, [key for key in section if key not in known_words()])
            self.drop(section, [key for key, value in section.items() if value in (None, [], {})])
            if SCHEME in section:
                for key in (
                    "ignore",
                    "exclude_modules",
                    "modules_to_not_convert",
                    "ignored_layers",
                    "quantized_layers",
                ):
                    if section[SCHEME].get(key):
                        self.shorten(section[SCHEME], key)
            for key, value in list(section.items()):
                # Scaling that changes nothing here still decides what an overridden length means.
                if key.startswith(("rope", "config_groups")) and isinstance(value, dict):
                    self.attempt(section, {**section, key: without_unknown_keys(value)})
                if key.startswith("rope"):
                    continue
                if key == "transformers_version" or isinstance(value, list | dict):
                    self.drop(section, [key])
        if self.planned() != self.plan:
            raise SystemExit("a shortened list of modules changed the plan")
        return self.config


def without_unknown_keys(settings: Json) -> Json:
    return {
        key: without_unknown_keys(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if (value and isinstance(value, dict)) or (value is not None and key in known_words())
    }


def read(folder: Path) -> Json:
    config: Json = json.loads((folder / "config.json").read_text())
    side_file = folder / "hf_quant_config.json"
    if side_file.exists() and config.get(SCHEME, {}).get("quant_method") != "fp8":
        quantization = json.loads(side_file.read_text())["quantization"]
        config[SCHEME] = {"quant_method": "modelopt", **quantization}
    return config


def layout(value: Any, indent: int = 0, lead: int = 0) -> str:
    """JSON with a line for each key, but lists and small objects filled to the page's width."""
    flat, margin = json.dumps(value), " " * (indent + 2)
    if (indent > 0 and lead + len(flat) < WIDTH) or not isinstance(value, dict | list):
        return flat
    if isinstance(value, dict):
        lines = [
            f'{margin}"{key}": {layout(item, indent + 2, indent + len(key) + 6)},'
            for key, item in value.items()
        ]
    else:
        lines = []
        for item in (f"{json.dumps(item)}," for item in value):
            if lines and len(lines[-1]) + len(item) < WIDTH:
                lines[-1] += f" {item}"
            else:
                lines.append(margin + item)
    return f"{flat[0]}\n" + "\n".join(lines)[:-1] + f"\n{' ' * indent}{flat[-1]}"


def main(blockfit: str, folder: str, hub_id: str, name: str = "") -> None:
    config = Trimmer(blockfit, read(Path(folder))).trim()
    for section in sections(config):
        section.pop("_name_or_path", None)
    # blockfit finds the Hub id on the file's first line, without parsing the rest.
    preset = {"_name_or_path": hub_id, "model_type": config["model_type"], **config}
    name = name or hub_id.split("/")[1].lower()
    (ROOT / "configs/presets" / f"{name}.json").write_text(layout(preset) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
