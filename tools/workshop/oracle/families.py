"""Compares the families that transformers lacks with vLLM's own classes, on random configs.

No remote code is run: a config class that vLLM lacks is replaced by a plain bag of its keys.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from tools.workshop.oracle.vllm_on_paper import lead_stage  # isort: skip

from transformers import CONFIG_MAPPING, PreTrainedConfig
from vllm.config import set_current_vllm_config
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.utils.torch_utils import set_default_torch_dtype

from tools.workshop.oracle.ask_vllm import configure
from tools.workshop.oracle.family_cases import CASES, Json, draw
from tools.workshop.oracle.forked import in_fork
from tools.workshop.oracle.paper_gpu import META, OnPaper

FIXTURES = Path(__file__).resolve().parents[3] / "tests/planner/inventory/fixtures"
# vLLM makes parameters of these, which are buffers in transformers' count.
BUFFERS = re.compile(r"(expert_bias|correction_bias|_scale)$")
# transformers' classes of these types are for a later format, and would rewrite the keys.
REMOTE_CONFIGS = ("bailing_hybrid", "gte")
BLOCK = re.compile(r"^(?!.*(vision|vpm)).*\.layers?\.(\d+)\.")


class Keys(dict[str, Any]):
    """A dictionary whose keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Bag(PreTrainedConfig):
    def __post_init__(self, **keys: Any) -> None:
        super().__post_init__(**{key: self.nested(key, value) for key, value in keys.items()})
        if "llm_config" in keys:
            self.text_config = self.llm_config

    @classmethod
    def nested(cls, key: str, value: Any) -> Any:
        if key == "block_configs":
            return [Keys({name: Keys(part) for name, part in block.items()}) for block in value]
        if not key.endswith("_config") or not isinstance(value, dict):
            return value
        known = value.get("model_type") in CONFIG_MAPPING
        return (CONFIG_MAPPING[value["model_type"]] if known else Bag)(**value)


def observe(config: Json, found: Json) -> None:
    model_type = config.get("model_type")
    if model_type and (model_type not in CONFIG_MAPPING or model_type in REMOTE_CONFIGS):
        bag = type(f"{model_type.title()}Config", (Bag,), {"model_type": model_type})
        CONFIG_MAPPING.register(model_type, bag, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json" if model_type else "params.json").write_text(json.dumps(config))
        flags = ["--config-format", "hf" if model_type else "mistral", "--dtype", "bfloat16"]
        engine = configure([folder, *flags, "--skip-tokenizer-init", "--enforce-eager"])
        with OnPaper(), set_current_vllm_config(engine):
            lead_stage(engine, 0)
            with META, set_default_torch_dtype(engine.model_config.dtype):
                model = initialize_model(vllm_config=engine, model_config=engine.model_config)
    sizes = {name: p.numel() for name, p in model.named_parameters() if not BUFFERS.search(name)}
    blocks: Counter[int] = Counter()
    for name, size in sizes.items():
        if block := BLOCK.match(name):
            blocks[int(block[2])] += size
    tokens = [0] * len(blocks)
    for name, layer in engine.compilation_config.static_forward_context.items():
        if (block := BLOCK.match(name)) and hasattr(layer, "head_size"):
            values = 0 if hasattr(layer, "kv_lora_rank") else layer.head_size
            tokens[int(block[2])] = layer.num_kv_heads * (layer.head_size + values)
    found["parameters"] = sum(sizes.values())
    found["block_parameters"] = [blocks[index] for index in range(len(blocks))]
    found["token_elements"] = tokens


def ask(blockfit: str, config: Json) -> Json:
    command = [blockfit, "size", "-", "--format", "json"]
    done = subprocess.run(command, input=json.dumps(config), capture_output=True, text=True)
    if done.returncode != 0:
        return {"error": done.stderr.strip()}
    answer = json.loads(done.stdout)
    return {
        "parameters": answer["parameters"],
        "block_parameters": [block["parameters"] for block in answer["blocks"]],
        "token_elements": [block["cache"]["elements_per_token"] for block in answer["blocks"]],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blockfit", help="the program to check")
    parser.add_argument("types", nargs="*", help="families; all by default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=4, help="for each family")
    parser.add_argument("--write-fixtures", action="store_true")
    args = parser.parse_intermixed_args()
    outcomes: Counter[str] = Counter()
    for family in args.types or CASES:
        lines = []
        for case in range(args.cases):
            template = CASES[family][case % len(CASES[family])]
            config = draw(template, Random(f"{args.seed} {family} {case}"))
            theirs, ours = in_fork(partial(observe, config)), ask(args.blockfit, config)
            equal = theirs == ours and "error" not in theirs
            outcomes["equal" if equal else "differ"] += 1
            if not equal:
                print(f"{family} case {case}:\n  vLLM {theirs}\n  blockfit {ours}", flush=True)
            lines.append(json.dumps({"config": config} | theirs, separators=(",", ":")))
        if args.write_fixtures:
            (FIXTURES / f"{family}.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
    print(", ".join(f"{number} {outcome}" for outcome, number in outcomes.most_common()))
    return 1 if outcomes["differ"] else 0


if __name__ == "__main__":
    sys.exit(main())
