"""Lists where vLLM's profile is wrong about the model types that vLLM cannot serve."""

import json
import sys

from tools.workshop.oracle import vllm_on_paper  # noqa: F401  # isort: skip

import transformers
from transformers.models.auto import modeling_auto
from vllm.model_executor.models import registry

from tools.workshop.oracle.cases import ROOT

# Checkpoints of these types name another class than transformers has for them.
PUBLISHED_CLASSES = {"bailing_hybrid": "BailingMoeV2_5ForCausalLM"}


def classes_of(model_type: str) -> set[str]:
    if model_type in PUBLISHED_CLASSES:
        return {PUBLISHED_CLASSES[model_type]}
    tables = (
        table for name, table in vars(modeling_auto).items() if name.endswith("_MAPPING_NAMES")
    )
    found = (table.get(model_type, ()) for table in tables)
    names = {name for entry in found for name in ([entry] if isinstance(entry, str) else entry)}
    return {name for name in names if not name.endswith("Config")}


def is_served(classes: set[str]) -> bool:
    """By a class of vLLM's own, or by one of transformers' that takes vLLM's attention."""
    if classes & registry._VLLM_MODELS.keys():
        return True
    if classes & registry._PREVIOUSLY_SUPPORTED_MODELS.keys():
        return False
    known = (getattr(transformers, name, None) for name in classes)
    return any(getattr(model, "_supports_attention_backend", False) for model in known)


def main() -> int:
    profiles = json.loads((ROOT / "configs/engines/vllm.json").read_text())["profiles"]
    listed = {name for profile in profiles for name in profile.get("missing_types", [])}
    faults = []
    for file in sorted((ROOT / "configs/families").glob("*.json")):
        # A type that transformers lacks was written from vLLM's own class.
        if (classes := classes_of(file.stem)) and is_served(classes) == (file.stem in listed):
            faults.append(f"{'served' if file.stem in listed else 'missing'}: {file.stem}")
    print("\n".join(faults) or "the profile is right about every type")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
