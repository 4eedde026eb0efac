"""NVIDIA's aiconfigurator beside blockfit, on the published points that both can answer.

usage: python -m tools.workshop.bench.speed.beside_aiconfigurator BLOCKFIT POINTS ROOT

It needs `pip install aiconfigurator==0.12.0`. POINTS and ROOT are as in tools/workshop/fit_speed.
aiconfigurator is timed in this process, and blockfit as a whole process for each point.
"""

import json
import logging
import re
import subprocess
import sys
import time
from collections import Counter
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

from tools.workshop.oracle.sealed import seal

Json = dict[str, Any]
SYSTEMS = {
    "a100-80gb": "a100_sxm",
    "b200": "b200_sxm",
    "h100-80gb": "h100_sxm",
    "h200": "h200_sxm",
    "l40s": "l40s",
    "rtx-pro-6000": "rtx_pro_6000_server",
}
KEYS = "tp pp quant kv_dtype concurrency max_batched_tokens max_seqs"
KEYS += " input_tokens output_tokens arrivals requests"


def ask_blockfit(blockfit: str, point: Json, config: Path) -> Json:
    version = re.match(r"\d+\.\d+(\.\d+)?", point["engine_version"] or "")
    engine = f"{point['engine']}@{version[0]}" if version else point["engine"]
    flags = [f"--{key}={point[key]}" for key in KEYS.split() if point[key] is not None]
    flags += ["--gpu", point["gpu"], "--engine", engine, *["--expert-parallel"] * point["ep"]]
    command = [blockfit, "plan", str(config), *flags, "--suggest=false", "--format=json"]
    return json.loads(subprocess.check_output(command))


def ask_aiconfigurator(api: Any, point: Json, config: Path, batch_tokens: int) -> Json:
    experts = {"moe_tp_size": 1, "moe_ep_size": point["tp"]}
    if not point["ep"]:
        experts = {"moe_tp_size": point["tp"], "moe_ep_size": 1}
    found = api.cli_estimate(
        str(config),
        SYSTEMS[point["gpu"]],
        backend_name=point["engine"],
        isl=point["input_tokens"],
        osl=point["output_tokens"],
        batch_size=point["concurrency"],
        # Users who stay in step fill whole steps. Its default is one prompt in each.
        ctx_tokens=batch_tokens if point["arrivals"] == "together" else None,
        tp_size=point["tp"],
        pp_size=point["pp"],
        gemm_quant_mode=point["quant"],
        moe_quant_mode=point["quant"],
        kvcache_quant_mode=point["kv_dtype"],
        **experts,
    )
    return {"tpot_ms": found.tpot, "ttft_ms": found.ttft}


def main(blockfit: str, points: str, root: str) -> None:
    seal()
    api = import_module("aiconfigurator.cli.api")
    logging.disable()
    answers: dict[str, list[tuple[Json, Json, float]]] = {"aiconfigurator": [], "blockfit": []}
    refusals = Counter[str]()
    for point in map(json.loads, Path(points).read_text().splitlines()):
        if point["dated"] or point["engine"] not in ("vllm", "sglang"):
            continue
        if point["gpu"] not in SYSTEMS:
            refusals["no tables for the card"] += 1
            continue
        config = Path(root, point["config"])
        start = time.perf_counter()
        plan = ask_blockfit(blockfit, point, config)
        middle = time.perf_counter()
        try:
            theirs = ask_aiconfigurator(api, point, config, plan["settings"]["max_batched_tokens"])
        except Exception as error:  # It refuses with many types of exception.
            refusals[f"{type(error).__name__}: {str(error)[:40]}"] += 1
            continue
        answers["aiconfigurator"].append((theirs, point["observed"], time.perf_counter() - middle))
        answers["blockfit"].append((plan["speed"] or {}, point["observed"], middle - start))

    for reason, count in refusals.most_common():
        print(f"{count} left out: {reason}")
    print("| | Points | Time per token | First token | Time for a point |\n|---|--:|--:|--:|--:|")
    for name, rows in answers.items():
        tpot, ttft = (
            median(abs(got.get(key, 0) / seen[key] - 1) for got, seen, _ in rows if seen[key])
            for key in ("tpot_ms", "ttft_ms")
        )
        seconds = median(seconds for *_, seconds in rows)
        print(f"| {name} | {len(rows)} | {tpot:.1%} | {ttft:.0%} | {seconds * 1e3:.0f} ms |")


if __name__ == "__main__":
    main(*sys.argv[1:])
