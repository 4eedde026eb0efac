"""The serve lines that are put to both blockfit and the engine."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[3]
POOL_BYTES = 20 * 2**30
LONGEST_CONTEXT = 32_000


@dataclass(frozen=True)
class Case:
    gpu: str
    model: str  # A preset, or the name of the folder that `config` lies in.
    config: Path
    flags: tuple[str, ...]

    def __str__(self) -> str:
        return shlex.join([self.gpu, self.model, *self.flags])


def preset_cases() -> Iterator[Case]:
    """Those of presets.txt, whose answers become fixtures."""
    for line in Path(__file__).with_name("presets.txt").read_text().splitlines():
        if words := shlex.split(line, comments=True):
            gpu, model, *flags = words
            yield Case(gpu, model, ROOT / "configs/presets" / f"{model}.json", tuple(flags))


def scheme_of(config: dict[str, Any], folder: Path) -> str:
    scheme = config.get("quantization_config") or {}
    keys = ("quant_method", "format", "quant_algo", "weight_block_size", "bits")
    side_file = (folder / "hf_quant_config.json").exists()
    return str([side_file, *(scheme.get(key) for key in keys)])


def folder_cases(folders: Sequence[Path]) -> Iterator[Case]:
    """Several layouts of one config for each model type and stored scheme."""
    seen = set()
    for path in sorted(path for folder in folders for path in folder.glob("*/config.json")):
        config = json.loads(path.read_text())
        kind = (config.get("model_type"), scheme_of(config, path.parent))
        if kind in seen or "architectures" not in config:
            continue
        seen.add(kind)
        text = config.get("text_config", config)
        long = (text.get("max_position_embeddings") or 0) > LONGEST_CONTEXT
        context = ["--max-model-len", str(LONGEST_CONTEXT)] * long
        layouts = [[], ["-tp", "4"], ["-pp", "2", "--kv-cache-dtype", "fp8"]]
        if any("num_experts_per" in key for key in text):
            layouts.append(["-tp", "2", "-dp", "2", "--enable-expert-parallel"])
        for layout in layouts:
            yield Case("h100-80gb", path.parent.name, path, (*context, *layout))
