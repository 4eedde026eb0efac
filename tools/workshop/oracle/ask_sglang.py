"""Puts blockfit's launch lines to SGLang's own parser. Its loaders and pools are not run."""

import argparse
import itertools
import json
import subprocess
import sys
from importlib import import_module

from tools.workshop.oracle.sealed import seal

MODELS = ["llama-3.1-70b", "qwen3-30b-a3b", "qwen3-next-80b-a3b", "gemma-3-27b", "deepseek-v3"]
LAYOUTS = ["--tp 8", "--tp 4 --pp 4", "--tp 16 --expert-parallel", "--tp 8 --dp-attention 4"]
SETTINGS = [
    "",
    "--eager --kv-dtype fp8 --max-seqs 64 --dtype bfloat16",
    "--text-only --prefix-caching=false --page-tokens 64 --cache-tokens 90k",
]


def real_parser() -> argparse.ArgumentParser:
    seal()
    absent = import_module("tools.workshop.oracle.paper_gpu").AbsentFinder
    sys.meta_path.insert(0, absent(["IPython", "meteorjson", "orjson", "sgl_kernel"]))
    parser = argparse.ArgumentParser()
    import_module("sglang.srt.server_args").ServerArgs.add_cli_args(parser)
    return parser


SERVE_PARSER = real_parser()


def main(blockfit: str) -> None:
    accepted = 0
    for parts in itertools.product(MODELS, LAYOUTS, SETTINGS):
        words = f"plan --format json --gpu h200 --engine sglang {' '.join(parts)}".split()
        done = subprocess.run([blockfit, *words], capture_output=True, text=True, check=False)
        if done.returncode == 0:  # A dense model has no layout for experts.
            SERVE_PARSER.parse_args(json.loads(done.stdout)["launch"][3:])  # It exits on a fault.
            accepted += 1
    print(f"{accepted} launch lines accepted")
    sys.exit(int(accepted == 0))


if __name__ == "__main__":
    main(*sys.argv[1:])
