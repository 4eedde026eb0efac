"""Holds `simulate`, and the users of a mix of lengths, to vLLM's own scheduler.

vLLM's answers become a fixture, which //tests/tools/api/speed also holds the ledger to.
"""

import argparse
import bisect
import json
import random
import subprocess
import sys
import tempfile
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from tools.workshop.oracle.cases import ROOT, Case
from tools.workshop.oracle.compare import remembered, stage_config
from tools.workshop.oracle.sealed import seal

Json = dict[str, Any]
FIXTURE = ROOT / "tests/tools/api/speed/vllm_scheduler.json"
MIB = 2**20
FIGURES = ("peak_pages", "preemptions", "peak_running", "steps")


class Server(NamedTuple):
    model: str
    pool_bytes: int
    flags: str

    def words(self) -> list[str]:
        pool = f"--kv-cache-memory-bytes {self.pool_bytes}"
        return f"--max-model-len 8192 {pool} {self.flags}".split()

    def line(self) -> str:
        return " ".join(["vllm", "serve", self.model, *self.words()])


class Load(NamedTuple):
    users: int
    longest_input: int
    longest_output: int
    shared: int = 0


# From room for all to a cache that thrashes.
LOADS = [Load(4, 4000, 100), Load(24, 3000, 400), Load(40, 600, 900), Load(32, 3000, 600, 1500)]
REQUESTS = 48
SERVERS = [
    Server("llama-3.2-1b", 512 * MIB, ""),
    Server("llama-3.2-1b", 512 * MIB, "--no-enable-prefix-caching --max-num-batched-tokens 1024"),
    Server("llama-3.2-1b", 512 * MIB, "--no-async-scheduling --block-size 16 --max-num-seqs 28"),
    Server("gpt-oss-20b", 512 * MIB, "--no-enable-prefix-caching --max-num-batched-tokens 2048"),
]
# A model with sliding windows, whose requests share one batch beyond those.
CROWDED = Server("gpt-oss-20b", 2048 * MIB, "--no-enable-prefix-caching")
MIXES = [[4096], [1024] * 7 + [4096] * 2 + [8000]]
ANSWER = 48  # Longer than reading all the prompts takes, so that all requests run at once.
DRAWS = 40


def draw(load: Load, seed: int) -> list[tuple[int, int]]:
    pick = random.Random(seed).randint
    return [
        (pick(load.shared + 2, load.longest_input), pick(1, load.longest_output))
        for _ in range(REQUESTS)
    ]


def start(vllm: Any, server: Server) -> tuple[Any, Any]:
    with tempfile.TemporaryDirectory() as folder:
        preset = ROOT / "configs/presets" / f"{server.model}.json"
        stage_config(Case("h100-80gb", server.model, preset, ()), Path(folder))
        words = [folder, "--skip-tokenizer-init", *server.words()]
        return vllm.answer(words, server.pool_bytes, {})


def ask_vllm(key: object, server: Server, work: Any) -> Any:
    """`work` gets a function that replays requests on the server."""

    def run(vllm: Any, found: Json) -> None:
        engine = start(vllm, server)
        replay = import_module("tools.workshop.oracle.run_scheduler").replay
        found["answer"] = work(lambda *arguments: replay(*engine, *arguments))

    found = remembered((server, key), run)
    if "error" in found:
        sys.exit(f"{server}: {found['error']}")
    return found["answer"]


def ask_blockfit(blockfit: str, command: str, server: Server, *flags: str, text: str = "") -> Json:
    line = [blockfit, command, server.model, "--gpu", "h100", "--engine", f"vllm@{version('vllm')}"]
    line += [*server.words(), *flags, "--format", "json"]
    return json.loads(subprocess.check_output(line, input=text, text=True))


def compare_traces(blockfit: str, server: Server, seed: int) -> list[Json]:
    traces = [(draw(load, seed + i), load.users, load.shared) for i, load in enumerate(LOADS)]
    answers = ask_vllm(traces, server, lambda replay: [replay(*trace) for trace in traces])
    cases = []
    for (lengths, users, shared), theirs in zip(traces, answers, strict=True):
        text = "input_tokens,output_tokens\n" + "".join(f"{i},{o}\n" for i, o in lengths)
        flags = f"--trace - --users {users} --arrivals together --shared-prefix {shared}"
        ours = ask_blockfit(blockfit, "simulate", server, *flags.split(), text=text)
        figures = ", ".join(f"{key} {ours[key]} for {theirs[key]}" for key in FIGURES)
        print(f"{server.model} {server.flags}, {users} users: {figures}")
        request = {"command": server.line(), "concurrency": users}
        cases.append(
            {"request": {**request, "shared_prefix": shared, "trace": {"text": text}}, **theirs}
        )
    return cases


def all_run(replay: Any, totals: list[int]) -> bool:
    found = replay([(total - ANSWER, ANSWER) for total in totals], len(totals))
    return found["peak_running"] == len(totals) and found["preemptions"] == 0


def compare_mix(blockfit: str, mix: list[int]) -> Json:
    lengths = ",".join(f"{total}:{mix.count(total) / len(mix)}" for total in sorted(set(mix)))
    plan = ask_blockfit(blockfit, "plan", CROWDED, "--lengths", lengths)
    counts = [plan["users"], plan["users_low"]] if len(mix) > 1 else []

    def measure(replay: Any) -> tuple[int, list[int]]:
        def overflows(count: int) -> bool:
            return not all_run(replay, [mix[i % len(mix)] for i in range(count)])

        choose = random.Random(1).choices
        return bisect.bisect_left(range(1, 256), True, key=overflows), [
            sum(not all_run(replay, choose(mix, k=count)) for _ in range(DRAWS)) for count in counts
        ]

    most, overflows = ask_vllm((mix, counts), CROWDED, measure)
    print(f"{CROWDED.model}, {lengths}: {plan['users']} users for {most} in those proportions")
    for count, overflowed in zip(counts, overflows, strict=True):
        print(f"  {overflowed} of {DRAWS} draws of {count} do not run at once")
    request = {"command": CROWDED.line(), "lengths": lengths}
    return {"request": request, "mix": mix, "most": most}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blockfit")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write-fixture", action="store_true")
    args = parser.parse_args()
    seal()
    traces = [
        case for server in SERVERS for case in compare_traces(args.blockfit, server, args.seed)
    ]
    mixes = [compare_mix(args.blockfit, mix) for mix in MIXES]
    if args.write_fixture:
        first, second = (",\n".join(map(json.dumps, cases)) for cases in (traces, mixes))
        head = f'"vllm": "{version("vllm")}"'
        FIXTURE.write_text(f'{{{head}, "traces": [\n{first}\n], "mixes": [\n{second}\n]}}\n')


if __name__ == "__main__":
    main()
