"""Checks encoders, encoder-decoders and speech models against their checkpoints on the Hub.

Only configs and headers are read. The count must be that of transformers, and each tensor that the
config implies must be stored in its shape. What else a file holds is printed, and is no fault.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from observe import build, count

MODELS = (
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "distilbert/distilbert-base-cased-distilled-squad",
    "distilbert/distilbert-base-uncased",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "dslim/bert-base-NER",
    "facebook/bart-large-cnn",
    "facebook/bart-large-mnli",
    "google-bert/bert-base-uncased",
    "google-t5/t5-small",
    "google/flan-t5-base",
    "intfloat/e5-small-v2",
    "openai/whisper-small",
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
)
# Its config names a class with a head, and its checkpoint has none.
HEADLESS = "lacks 5 tensors that the config implies, starting with lm_head"


def is_right(blockfit: str, model: str) -> bool:
    command = [blockfit, "size", model, "--headers", "--format", "json"]
    answer = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    config = json.loads(Path(hf_hub_download(model, "config.json")).read_text())
    wanted, differences = count(build(config, "meta")), answer["checkpoint"]["disagreements"]
    print(f"{model}: {answer['parameters']}, transformers {wanted}", *differences, sep="\n  ")
    faults = [text for text in differences if " lacks " in text or "another shape" in text]
    if config["model_type"] == "mpnet":
        faults = [text for text in faults if HEADLESS not in text]
    return answer["parameters"] == wanted and not faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blockfit", help="the program to check")
    parser.add_argument("models", nargs="*", default=MODELS, help="Hub ids")
    args = parser.parse_args()
    right = sum(is_right(args.blockfit, model) for model in args.models)
    print(f"{right} of {len(args.models)} right")
    return 0 if right == len(args.models) else 1


if __name__ == "__main__":
    sys.exit(main())
