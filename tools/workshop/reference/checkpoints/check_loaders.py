"""Holds the "loader" of each built-in family against transformers.

usage: check_loaders.py BLOCKFIT [MODEL_TYPE...]

Saves a tiny model of each type, and runs the recipes that blockfit prints for it: the headers must
agree with the config, the offloaded model must give the same logits, and the quantized ones the
logits of transformers' own quantization. What the family says cannot work must be refused.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from tiny_configs import tiny_config

FAMILIES = Path(__file__).resolve().parents[4] / "configs/families"


class RefusedError(Exception):
    pass


def ask(*words: object) -> dict[str, Any]:
    command = [sys.argv[1], *map(str, words), "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RefusedError(done.stderr.strip())
    return json.loads(done.stdout)


def logits(model: Any) -> torch.Tensor:
    for module in model.modules():
        # bitsandbytes' AVX-512 kernel takes only weights whose rows are a multiple of 32.
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
    with torch.no_grad():
        return model.eval()(input_ids=torch.arange(3, 11)[None], use_cache=False).logits.float()


def run_recipe(answer: dict[str, Any]) -> Any:
    names: dict[str, Any] = {}
    exec(answer["recipe"], names)
    return names["model"]


def check_headers(_: Any, folder: Path) -> None:
    disagreements = ask("size", folder)["checkpoint"]["disagreements"]
    assert not disagreements, disagreements


def check_offload(auto: Any, folder: Path) -> None:
    device_map = ask("place", folder, "--host-memory", "4GiB", "--context", 8)["device_map"]
    device_map |= {module: "disk" for module in device_map if module[-1].isdigit()}
    (folder.parent / "map.json").write_text(json.dumps(device_map))
    answer = ask(
        "offload", folder, folder.parent / "off", "--device-map", folder.parent / "map.json"
    )
    assert torch.equal(logits(run_recipe(answer)), logits(auto.from_pretrained(folder))), (
        "logits differ"
    )


def check_quantize(auto: Any, folder: Path) -> None:
    for quant in ("nf4", "int8"):
        ours = run_recipe(ask("quantize", folder, folder.parent / quant, "--quant", quant))
        settings = transformers.BitsAndBytesConfig(**ours.config.quantization_config.to_dict())
        theirs = auto.from_pretrained(folder, quantization_config=settings)
        # The nested offset depends on the order of a sum, and moves a few scales by one step.
        error = (logits(theirs) - logits(auto.from_pretrained(folder))).norm()
        assert (logits(ours) - logits(theirs)).norm() < 0.25 * error, f"{quant} logits differ"


def outcome(check: Callable[[Any, Path], None], auto: Any, folder: Path, refusal: bool) -> str:
    try:
        check(auto, folder)
    except RefusedError as error:
        return "refused" if refusal else f"FAILED: {error}"
    except Exception as error:  # Whatever the loader raises is the finding.
        return f"FAILED: {type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return "FAILED: not refused" if refusal else "ok"


def check_family(model_type: str, entry: dict[str, Any]) -> dict[str, str]:
    auto = getattr(transformers, entry.get("auto_class", "AutoModelForCausalLM"))
    torch.manual_seed(0)
    model = auto.from_config(tiny_config(model_type), dtype=torch.bfloat16)
    experts = any(".experts." in name for name in model.state_dict())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        model.save_pretrained(folder)
        return {
            "headers": outcome(check_headers, auto, folder, False),
            "offload": outcome(
                check_offload, auto, folder, bool({"cannot_offload", "cannot_rebuild"} & set(entry))
            ),
            "quantize": outcome(
                check_quantize, auto, folder, experts or "cannot_quantize" in entry
            ),
        }


def loader_of(model_type: str) -> dict[str, Any] | None:
    family = json.loads((FAMILIES / f"{model_type}.json").read_text())
    if "loader" in family:
        return None if family["loader"] is False else dict(family["loader"])
    return loader_of(family["parent"]) if "parent" in family else None


def main() -> int:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    failures = 0
    for model_type in sys.argv[2:] or sorted(path.stem for path in FAMILIES.glob("*.json")):
        if (entry := loader_of(model_type)) is None:
            continue
        try:
            line = str(check_family(model_type, entry))
        except Exception as error:
            line = f"FAILED to build: {type(error).__name__}: {' '.join(str(error).split())[:300]}"
        failures += "FAILED" in line
        print(model_type, line, flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
