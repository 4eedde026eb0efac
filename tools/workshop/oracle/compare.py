"""Holds blockfit to vLLM's own code, on a paper GPU. `run` starts this in the right environment.

Each case is a serve line with a fixed pool. The two must agree on the resolved defaults, each
stage's weights, the pages and the concurrency, and vLLM must accept the line that blockfit prints.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tools.workshop.oracle.cases import POOL_BYTES, ROOT, Case, folder_cases, preset_cases
from tools.workshop.oracle.forked import in_fork
from tools.workshop.oracle.sealed import seal

Json = dict[str, Any]
FIXTURE = ROOT / "tests/tools/api/plan/vllm_answers.json"
CACHE = Path(os.environ.get("BLOCKFIT_CACHE", Path.home() / ".cache/blockfit")) / "oracle"
WEIGHT_TOLERANCE = 0.001
MOST_BLOCKS, MOST_EXPERTS = 16, 32
POOL = ("--kv-cache-memory-bytes", str(POOL_BYTES))


def remembered(key: object, work: Callable[[Any, Json], object]) -> Json:
    """Runs `work` on the module that asks vLLM, unless its answer is on disk."""
    file = CACHE / hashlib.sha256(f"{version('vllm')} {key}".encode()).hexdigest()
    if not file.exists():
        vllm = import_module("tools.workshop.oracle.ask_vllm")  # It takes half a minute.
        CACHE.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(in_fork(lambda found: work(vllm, found))))
    return json.loads(file.read_text())


def cut_down(config: Json) -> None:
    """Repacking each quantized expert takes minutes, so both sides get a model with fewer."""
    text = config.get("text_config", config)
    counts = {"num_experts", "num_local_experts", "n_routed_experts"} & text.keys()
    if not any(text[key] for key in counts):
        return
    for key in counts:
        text[key] = min(text[key], MOST_EXPERTS)
    blocks = text.get("num_hidden_layers", 0)
    if blocks > MOST_BLOCKS:
        for key, value in text.items():
            if isinstance(value, list | str) and len(value) == blocks:
                text[key] = value[:MOST_BLOCKS]
        text["num_hidden_layers"] = MOST_BLOCKS


def stage_config(case: Case, folder: Path) -> None:
    """vLLM wants a folder. It is given no code of the model's to run."""
    config = json.loads(case.config.read_text())
    config.pop("auto_map", None)
    if "architectures" not in config:  # A preset has only the keys that bear on its size.
        classes = import_module("transformers.models.auto.modeling_auto")
        config["architectures"] = [classes.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[config["model_type"]]]
        for key in ("rope_scaling", "rope_parameters"):
            if (config.get(key) or {}).get("rope_type") == "yarn":
                config[key] = {"beta_fast": 32.0, "beta_slow": 1.0, **config[key]}
    side_files = list(case.config.parent.glob("*quant*_config.json"))
    for side_file in side_files:
        shutil.copy(side_file, folder)
    if case.config.name == "config.json" and (side_files or "quant_method" in str(config)):
        cut_down(config)
    (folder / "config.json").write_text(json.dumps(config))


def plan(blockfit: str, case: Case, folder: Path) -> Json:
    engine = ["--gpu", case.gpu, "--engine", f"vllm@{version('vllm')}", "--gpus-per-node", "64"]
    line = ["vllm", "serve", str(folder), *case.flags, *POOL]
    command = [blockfit, "plan", "--format", "json", "--suggest=false", *engine, *line]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return json.loads(done.stdout) if done.returncode == 0 else {"error": done.stderr.strip()}


def differences(ours: Json, theirs: Json) -> list[str]:
    found = [
        f"{key} {ours['settings'][key]} for {value}"
        for key, value in theirs["settings"].items()
        if ours["settings"][key] != value
    ]
    for rank, wanted in zip(ours["ranks"], theirs["weight_bytes"], strict=True):
        if abs(error := rank["weight_bytes"] / wanted - 1) > WEIGHT_TOLERANCE:
            found.append(f"weights {error:+.2%}")
    if theirs["max_concurrency"] is None:
        return found + ["vLLM keeps no cache"] * (ours["ranks"][0]["cache_bytes"] > 0)
    if ours["cache"]["pages"] != theirs["pages"]:
        found.append(f"pages {ours['cache']['pages']} for {theirs['pages']}")
    if abs(ours["max_concurrency"] - theirs["max_concurrency"]) > 1e-6:
        found.append(
            f"concurrency {ours['max_concurrency']:.2f} for {theirs['max_concurrency']:.2f}"
        )
    return found


def judge(blockfit: str, case: Case, folder: Path) -> tuple[str, str, Json]:
    """The outcome, its details, and vLLM's answer."""
    stage_config(case, folder)
    model = [str(folder), "--skip-tokenizer-init"]
    config = (case.gpu, (folder / "config.json").read_text())
    ours = plan(blockfit, case, folder)
    if "model type" in ours.get("error", "") or "model_type" in ours.get("error", ""):
        return "unknown to blockfit", "", {}
    theirs = remembered(
        (config, case.flags),
        lambda vllm, found: vllm.answer([*model, *case.flags, *POOL], POOL_BYTES, found),
    )
    if "error" in theirs:
        refused = "error" in ours or ours["binding"] == "startup"
        return "refused by both" if refused else "failed in vLLM", theirs["error"], theirs
    if "error" in ours:
        return "refused by blockfit", ours["error"], theirs
    launch = ours["launch"][3:]
    if rejection := remembered((config, launch), lambda vllm, _: vllm.configure([*model, *launch])):
        return "launch line rejected", rejection["error"], theirs
    found = differences(ours, theirs)
    return "different" if found else "equal", "; ".join(found), theirs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blockfit")
    parser.add_argument(
        "--configs", nargs="*", type=Path, default=[], help="folders of model folders"
    )
    parser.add_argument("--only", default="", help="text that a case must hold")
    parser.add_argument("--tensors", action="store_true", help="print vLLM's whole answers")
    parser.add_argument("--write-fixture", action="store_true")
    args = parser.parse_args()
    seal()
    presets = list(preset_cases())
    outcomes: dict[str, list[str]] = {}
    fixture = []
    for case in [*presets, *folder_cases(args.configs)]:
        if args.only not in str(case):
            continue
        with tempfile.TemporaryDirectory() as folder:
            outcome, details, theirs = judge(args.blockfit, case, Path(folder))
        outcomes.setdefault(outcome, []).append(theirs.get("architecture", case.model))
        if outcome not in ("equal", "refused by both", "unknown to blockfit"):
            print(f"{outcome}: {case}: {details}", flush=True)
        if args.tensors:
            print(json.dumps(theirs))
        if case in presets and "error" not in theirs:
            kept = {
                key: theirs[key] for key in ("settings", "weight_bytes", "pages", "max_concurrency")
            }
            line = ["--gpu", case.gpu, "vllm", "serve", case.model, *case.flags, *POOL]
            fixture.append(json.dumps({"words": line, **kept}))
    for outcome, architectures in outcomes.items():
        print(f"{len(architectures)} {outcome}, of {len(set(architectures))} architectures")
    if args.write_fixture:
        cases = ",\n".join(fixture)
        FIXTURE.write_text(f'{{"vllm": "{version("vllm")}", "cases": [\n{cases}\n]}}\n')
    return int(bool(outcomes.keys() & {"different", "launch line rejected", "refused by blockfit"}))


if __name__ == "__main__":
    sys.exit(main())
