"""The models that requests are about, and the files that they name."""

import hashlib
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).parents[3]
Json = dict[str, Any]


@dataclass(frozen=True)
class Files:
    """Names each file after its contents, so that a request's words identify its answer."""

    folder: Path

    def put(self, content: str | Json) -> str:
        text = content if isinstance(content, str) else json.dumps(content)
        return self.put_folder({"file": text.encode()}) + "/file"

    def put_folder(self, files: dict[str, bytes]) -> str:
        name = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:16]
        folder = self.folder / name
        if not folder.exists():
            # Another comparison may be writing the same folder.
            with tempfile.TemporaryDirectory(dir=self.folder) as draft:
                for file, data in files.items():
                    Path(draft, file).write_bytes(data)
                folder.mkdir(exist_ok=True)
                for file in files:
                    Path(draft, file).replace(folder / file)
        return str(folder)


@dataclass(frozen=True)
class Model:
    """What a request must know of a model to be one that can be answered."""

    name: str
    model_type: str
    parameters: int
    weight_bytes: int
    blocks: int
    heads: int
    max_context: int
    has_experts: bool
    quantized: bool


def describe(name: str, config: Json, size: Json) -> Model:
    """`size` is the older program's answer to `size`."""
    text = config.get("text_config") or config

    def number(*keys: str) -> int:
        return next((text[key] for key in keys if isinstance(text.get(key), int)), 0)

    return Model(
        name=name,
        model_type=size["model_type"],
        parameters=size["parameters"] or 0,
        weight_bytes=size["weight_bytes"],
        blocks=len(size["blocks"]),
        heads=number("num_attention_heads", "n_head", "n_heads", "num_heads") or 1,
        max_context=number("max_position_embeddings", "n_positions", "max_seq_len") or 2048,
        has_experts=number("num_experts", "num_local_experts", "n_routed_experts") > 1,
        quantized=size["quant"] != "none",
    )


def presets() -> Iterator[tuple[str, Json]]:
    for file in sorted(CHECKOUT.glob("configs/presets/*.json")):
        yield file.stem, json.loads(file.read_bytes())


def fixtures(files: Files) -> Iterator[tuple[str, Json]]:
    """Small models of every family, tower and stored format, and two checkpoints."""
    cases = []
    for file in sorted(CHECKOUT.glob("tests/planner/inventory/fixtures/*.json")):
        cases += json.loads(file.read_bytes())[:2]
    for file in CHECKOUT.glob("tests/planner/footprint/testdata/stored.json"):
        cases += json.loads(file.read_bytes()).values()
    for case in cases:
        if "config" in case:
            yield files.put(case["config"]), case["config"]
    for folder in sorted(CHECKOUT.glob("tests/checkpoints/data/*/")):
        yield files.put_folder({file.name: file.read_bytes() for file in folder.iterdir()}), {}


def configs_under(folders: list[Path], files: Files) -> Iterator[tuple[str, Json]]:
    for config in sorted(file for folder in folders for file in folder.rglob("config.json")):
        beside = {file.name: file.read_bytes() for file in config.parent.glob("*config.json")}
        yield files.put_folder(beside), json.loads(beside["config.json"])
