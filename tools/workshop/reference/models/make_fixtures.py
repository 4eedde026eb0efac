"""Writes tests/planner/inventory/fixtures from transformers. Usage: make_fixtures.py [TYPE...]"""

import json
import sys
from pathlib import Path
from random import Random

from families import ROOT, built_in
from observe import BUILT_AS, Json, observe
from transformers import CONFIG_MAPPING
from vary import draw, head_classes

FIXTURES = ROOT / "tests/planner/inventory/fixtures"
ATTEMPTS = 60
STANDALONE = {"aria_text", "gemma3_text", "gemma3n_text", "gemma4_text", "hrm_text", "inkling_text"}
# An encoder keeps no cache, and the others cannot be built the other way.
FIXED_SWITCHES = {"is_decoder", "asm"}
REFUSED_CLASSES = {"BigBirdForQuestionAnswering", "ProphetNetModel"}


def model_types() -> list[str]:
    """The built-in families that transformers can build as whole models.

    The text families of multimodal models are covered through those. The vision tower of gemma3n
    needs timm.
    """
    known = {name for name in built_in() if name in CONFIG_MAPPING or name in BUILT_AS}
    inner = {name for name in known if name.endswith(("_text", "_text_model"))} - STANDALONE
    return sorted(known - inner - {"gemma3n", "step3p5"})


def inverted(config: Json) -> Json:
    """The same config with each switch the other way."""
    return {
        key: inverted(value)
        if isinstance(value, dict)
        else not value
        if isinstance(value, bool) and key not in FIXED_SWITCHES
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
        if model_type == "blt":
            del config["tie_word_embeddings"]  # Likewise.
        if model_type.endswith("_assistant"):  # These two must be off.
            del (
                config["text_config"]["enable_moe_block"],
                config["text_config"]["use_double_wide_mlp"],
            )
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
    """The same model under each other head that blockfit sizes, mostly with only its count."""
    cases = []
    for name in head_classes(case["config"]["model_type"]):
        if name in REFUSED_CLASSES:
            continue
        config = case["config"] | {"architectures": [name]}
        seen = observe(config)
        del seen["runs"]
        whole = "cross_cache" in seen
        cases.append({"config": config} | (seen if whole else {"parameters": seen["parameters"]}))
    return cases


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
