"""Writes tests/planner/inventory/fixtures from transformers. Usage: make_fixtures.py [TYPE...]"""

import json
import sys
from pathlib import Path
from random import Random

from families import ROOT, built_in
from observe import Json, observe
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES,
    MODEL_MAPPING_NAMES,
)
from vary import draw

FIXTURES = ROOT / "tests/planner/inventory/fixtures"
ATTEMPTS = 60


def model_types() -> list[str]:
    """The built-in families that transformers can build as whole models.

    The text families of multimodal models are covered through those. kimi_vl needs remote code,
    and the vision tower of gemma3n needs timm.
    """
    families = built_in()
    inner = {name for name in families if name.endswith(("_text", "_text_model"))}
    standalone = {"gemma3_text", "gemma3n_text", "gemma4_text", "aria_text"}
    return sorted(families.keys() - (inner - standalone) - {"decoder", "kimi_vl", "gemma3n"})


def inverted(config: Json) -> Json:
    """The same config with each switch the other way. An encoder would keep no cache."""
    return {
        key: inverted(value)
        if isinstance(value, dict)
        else not value
        if isinstance(value, bool) and key != "is_decoder"
        else value
        for key, value in config.items()
    }


def small_cases(model_type: str) -> list[Json]:
    """Two models that run, so that every switch is seen both ways."""
    random = Random(model_type)
    failure = None
    for _ in range(ATTEMPTS):
        config = draw(model_type, random, drop=0)
        config.pop("add_cross_attention", None)  # Refused, and tested as such.
        config.pop("is_moe", None)  # Likewise.
        try:
            cases = [{"config": c} | observe(c) for c in (config, inverted(config))]
        except Exception as error:
            failure = error
            continue
        if all(case.pop("runs") is not False for case in cases):
            return cases
    raise RuntimeError(f"no config of {model_type} works") from failure


def default_case(model_type: str) -> list[Json]:
    """The totals of the model that has only defaults, where transformers can build it."""
    config = {"model_type": model_type}
    try:
        seen = observe(config)
    except Exception:
        return []
    return [{"config": config, "parameters": seen["parameters"]}]


def head_cases(case: Json) -> list[Json]:
    """The bare model and the classifier, where encoders have layers of their own for those."""
    model_type = case["config"]["model_type"]
    if "is_decoder" not in case["config"] and model_type != "modernbert-decoder":
        return []
    classes = (MODEL_MAPPING_NAMES, MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES)
    configs = [case["config"] | {"architectures": [names[model_type]]} for names in classes]
    return [{"config": config, "parameters": observe(config)["parameters"]} for config in configs]


def write(path: Path, cases: list[Json]) -> None:
    """One line for each key of a case, and for each tensor."""

    def text(key: str, value: object) -> str:
        body = json.dumps(value, indent=0 if key == "tensors" else None, separators=(",", ":"))
        return f'"{key}":{body}'

    objects = (",\n".join(text(key, value) for key, value in case.items()) for case in cases)
    path.write_text("[{\n" + "\n},{\n".join(objects) + "\n}]\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or model_types():
        small = small_cases(name)
        write(FIXTURES / f"{name}.json", small + default_case(name) + head_cases(small[0]))
