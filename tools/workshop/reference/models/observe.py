"""Reads tensor names, shapes and cache sizes off a model that transformers really builds."""

import copy
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
import transformers
from torch import nn
from transformers import CONFIG_MAPPING, AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.core_model_loading import revert_weight_conversion

Json = dict[str, Any]

warnings.simplefilter("ignore")
transformers.logging.set_verbosity(transformers.logging.CRITICAL)
torch.set_num_threads(1)

# Model types that transformers builds with the classes of another.
BUILT_AS = {"kimi_k2": "deepseek_v3", "gpt-sw3": "gpt2"}
# Tables that transformers saves and computes again on loading. Published checkpoints lack them.
RECOMPUTED = re.compile(r"\.(slope_rate|query_decay|key_decay|diagonal_decay)$")
# Published checkpoints stack these experts as transformers holds them, though it saves them apart.
# It saves olmo_hybrid's convolution in three equal pieces, whatever their true widths.
SAVED_AS_HELD = {"qwen3_5_moe", "qwen3_5_moe_text", "olmo_hybrid"}
# Published checkpoints hold these experts transposed. transformers loads them either way.
TRANSPOSED = {"qwen3_vl_moe"}
# Published names, where a model that was never loaded is saved under others.
NESTED_TOWER = {r"^vision_tower\.": "vision_tower.vision_model."}
PUBLISHED_NAMES = {
    "gemma3": NESTED_TOWER,
    "llava": NESTED_TOWER,
    "llava_next": NESTED_TOWER,
    "kimi_k25": {
        r"model\.blocks": "model.layers",
        r"^model\.mm_": "mm_",
        r"encoder\.patch_embed": "patch_embed",
        r"self_wqkv": "self_attn.q_proj",
    },
    "kimi_linear": {r"block_sparse_moe(\.\w+_proj\.)": r"mlp\1"},
    "deepseek_v4": {
        r"^model\.(hc_head\.hc_)": "hc_head_",
        r"^model\.embed_tokens": "embed",
        r"^model\.": "",
        r"attn\.norm": "attn.kv_norm",
    },
}
# transformers caches more than an engine does (docs/models.md).
OTHER_CACHE = {"deepseek_v32", "glm_moe_dsa", "deepseek_v4", "gpt_neo", "mllama"}
MOST_PARAMETERS_RUN = 3_000_000
MOST_EXPERTS_LISTED = 2_000
PREFILLS = (5, 6)  # Above any convolution kernel, and below any window.


def build(config: Json, device: str) -> Any:
    config_class = CONFIG_MAPPING[BUILT_AS.get(config["model_type"], config["model_type"])]
    keys = copy.deepcopy(config) | {"model_type": config_class.model_type}
    typed = config_class.from_dict(keys)
    with torch.device(device):
        if "architectures" in config:
            return getattr(transformers, config["architectures"][0])._from_config(typed)
        multimodal = "text_config" in config_class.sub_configs
        return (AutoModelForImageTextToText if multimodal else AutoModelForCausalLM).from_config(
            typed
        )


def fold(tensors: Iterable[tuple[str, Sequence[int], int]]) -> dict[str, int]:
    """Counts the copies of each name and shape, with "{}" for the numbers in names."""
    folded: Counter[str] = Counter()
    for name, shape, copies in tensors:
        pattern = re.sub(r"(?<=\.)\d+(?=\.)", "{}", name)
        folded[f"{pattern} {'x'.join(map(str, shape))}"] += copies
    return dict(sorted(folded.items()))


def saved_tensors(model: Any, model_type: str) -> dict[str, int] | None:
    """What save_pretrained would write; None if the experts are too many to list quickly."""
    # Of the names of one parameter, the embedding's or else the first is saved.
    named = dict(model.named_parameters(remove_duplicate=False))
    kept = {id(named[name]): name for name in sorted(named, key=lambda n: "embed" not in n)[::-1]}
    tied = named.keys() - kept.values()
    state = {name: t for name, t in model.state_dict().items() if name not in tied}
    if sum(t.shape[0] for name, t in state.items() if "experts.down" in name) > MOST_EXPERTS_LISTED:
        return None
    if model_type not in SAVED_AS_HELD:
        state = revert_weight_conversion(model, state)
    if model_type in TRANSPOSED:
        state = {name: t.mT if ".experts." in name else t for name, t in state.items()}
    for pattern, published in PUBLISHED_NAMES.get(model_type, {}).items():
        state = {re.sub(pattern, published, name): t for name, t in state.items()}
    return fold((name, t.shape, 1) for name, t in state.items() if not RECOMPUTED.search(name))


def count(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def blocks(model: Any) -> nn.ModuleList:
    towers = re.compile("vis|audio|projector|merger")
    return next(
        module
        for name, module in model.named_modules()
        if name.rpartition(".")[2] in ("layers", "layer", "h", "blocks") and not towers.search(name)
    )


def cached(model: Any, tokens: int) -> list[Any]:
    with torch.no_grad():
        output = model(input_ids=torch.full((1, tokens), 3), use_cache=True)
    cache = output["past_key_values" if "past_key_values" in output else "cache_params"]
    cache = getattr(cache, "self_attention_cache", cache)
    layers = dict(enumerate(cache.layers))
    # MiniMax keeps its lightning attention's state beside the layers.
    for index, state in enumerate(getattr(cache, "linear_cache", [])):
        if isinstance(state, torch.Tensor):
            layers[index] = SimpleNamespace(recurrent_states=state)
    return list(layers.values())


def held(layer: Any, *attributes: str) -> list[torch.Tensor]:
    values = [getattr(layer, attribute, None) for attribute in attributes]
    nested = [value.values() if isinstance(value, dict) else [value] for value in values]
    return [tensor for group in nested for tensor in group if isinstance(tensor, torch.Tensor)]


def run_cache(config: Json, layers: int) -> list[list[int]]:
    """For each layer: elements a token, window, convolution elements and state elements."""
    model = build(config, "cpu").eval()
    rows = []
    for short, long in zip(*(cached(model, tokens) for tokens in PREFILLS), strict=True):
        before, after = (sum(t.numel() for t in held(x, "keys", "values")) for x in (short, long))
        window = getattr(long, "sliding_window", 0) if after else 0
        states = (
            sum(t.numel() for t in held(long, x)) for x in ("conv_states", "recurrent_states")
        )
        rows.append([after - before, window, *states])
    return rows + [[0, 0, 0, 0]] * (layers - len(rows))  # Layers that share a cache have none.


def observe(config: Json) -> Json:
    """Raises if transformers cannot build the model. "runs" is None for one too large to try."""
    model_type = config["model_type"]
    model = build(config, "meta")
    seen: Json = {
        "parameters": count(model),
        "block_parameters": [count(block) for block in blocks(model)],
        "tensors": saved_tensors(model, model_type),
        "cache": None,
        "runs": None,
    }
    if seen["parameters"] <= MOST_PARAMETERS_RUN and "architectures" not in config:
        try:
            cache = run_cache(config, len(seen["block_parameters"]))
        except Exception:  # Shapes that can be built, but do not work together.
            return seen | {"runs": False}
        comparable = model_type not in OTHER_CACHE and not config.get("new_decoder_architecture")
        seen |= {"runs": True, "cache": cache if comparable else None}
    return seen
