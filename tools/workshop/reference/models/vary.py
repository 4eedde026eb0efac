"""Draws small configs for a model type from the fields of transformers' own config class.

Nothing here knows blockfit's families, so a key that they overlook still gets varied.
"""

import dataclasses
import re
from random import Random
from typing import Any

from observe import BUILT_AS, Json
from transformers import CONFIG_MAPPING
from transformers.models.auto import modeling_auto

LAYERS = r"^(num_hidden_layers|n_layers?|num_layers|depth|num_global_layers|decoder_layers)$"
WIDTH = r"^(hidden_size|n_embd|d_model|embed_dim|emb_dim|dim)$"
HEADS = r"^((num_)?attention_heads|n_heads?|num_heads)$"
# Values for keys, by the first pattern that matches. They are chosen to divide one another.
CHOICES: dict[str, list[Any]] = {
    r"token_(id|index)$": [1],
    r"encoder_layers$|num_decoder_layers|num_blocks|^._cycles$|num_mem_blocks|^n_langs": [1, 2, 3],
    r"^(d_ff|dim_ff|d_inner|hidden_dim|feed_forward_size|mlp_dim|share_expert_dim)$": [40, 72],
    r"^(d_kv|dim_head|kv_channels|attention_head_size|d_rel|rel_extent|hc_lowrank)$": [8, 16],
    r"embedding_size$|_embed_dim$|^lru_width|^(cross_)?attention_hidden_size": [32, 64],
    r"(router|projector|downsample|backbone|thinker)_hidden_size|mid_dim|output_channels": [24, 48],
    r"^n_mamba_heads|^hc_count|^cca_time|^ngram(_size)?$|conv1d_width|reduction_factor": [2, 4],
    r"_buckets$|^prompt_|^segment_types|^zero_expert_num|code_groups|centroids$": [4, 8],
    r"num_mel_bins|_(source|target)_positions|context_length": [20, 33],
    r"dense_mlp_idx": [0, 1, 2],
    WIDTH: [64, 96, 128],
    HEADS: [4, 8],
    r"key_value_heads|kv_(n_)?heads|num_key_heads|n_?groups|o_groups": [1, 2],
    r"_heads$": [4, 8],
    r"rope_head_dim|rotary_dim": [4, 8],
    r"head_dim": [16, 24, 32],
    r"vocab_size": [101, 150, 211],
    r"intermediate_size|n_inner|ffn_dim$|ffn_hidden_size|ff_dim$|^dff$": [40, 72, 88, 136],
    r"experts_per_tok|top_k_experts|^moe_(top_?)?k$": [1, 2],
    r"shared_experts": [1, 2, 3],
    r"experts$": [4, 6],
    r"^n_group$|topk_group": [1],
    r"_rank$|latent_size|proj_dim$|per_layer_input$|d_state|state_size": [8, 12, 20],
    r"conv_kernel|d_conv|L_cache": [2, 3, 4],
    r"sliding_window$|window_size|attention_chunk_size": [16, 40],
    r"max_position_embeddings|n_positions|max_seq_len": [64, 200],
    r"_period$|_interval$|_step$|window_pattern$|_freq$|_mult$|num_inputs": [2, 3],
    r"every_n_layers|multiple_size": [2, 3],
    r"num_dense_layers|start_index": [0, 1, 2],
    r"^local_attention$": [32, 80],
    r"end_index": [-1, 1, 2],
    r"_offset$|first_k_dense|shared_layers|hash_layers|max_window_layers": [0, 1, 2],
    r"num_ln_in": [1, 2],
    r"mamba_d_ssm|multiple_of": [32, 64],
    r"ffn_dim_multiplier": [1.0, 1.3],
    r"^(mamba_)?expand$": [2, 3],
    r"^image_size$": [28, 56],
    r"^patch_size$": [7, 14],
    r"(out|projection)_hidden_size|output_dim|(input|output)_proj|projector_\w+_dim": [48, 80],
}
# Switches that change how a model runs, or need kernels, and no shape.
LEFT_ALONE = r"use_cache|output_|return_dict|is_(en|de)coder|kernels|mambapy|on_input|slow_but|scan"
# Keys that classes or their models read, though they are not fields.
EXTRA_KEYS = {
    r"^(cohere2|gemma3_text)$": ["sliding_window_pattern"],
    r"^qwen3_(5|next)": ["full_attention_interval"],
    r"^(qwen[23](_moe)?|glm4_moe|granite.*|cohere|olmo[23]?|phi3|smollm3|lfm2)$": ["head_dim"],
    r"^(jamba|falcon_h1|starcoder2|phimoe|glm4v_moe_text|glm_ocr_text)$": ["head_dim"],
    r"^(apertus|bamba|bitnet|doge|dots1|ernie4_5_moe|exaone.*|flex_olmo|lfm2_moe)$": ["head_dim"],
    r"^(nanochat|olmo_hybrid)$": ["head_dim"],
    r"^gemma4_text$": ["global_head_dim", "num_global_key_value_heads"],
    r"^glm_moe_dsa$": ["index_topk_freq", "index_skip_topk_offset"],
    r"^deepseek_v4$": ["num_hash_layers", "qk_rope_head_dim"],
    r"^(kimi_linear|cohere2_moe)$": ["first_k_dense_replace"],
    r"^modernbert$": ["global_attn_every_n_layers"],
    r"^gemma4_unified_text$": ["global_head_dim", "num_global_key_value_heads"],
    r"^axk2$": ["first_k_dense_replace", "moe_layer_freq"],
    r"^inkling_text$": ["dense_mlp_idx", "dense_intermediate_size"],
    r"^qwen3_omni_moe_text$": ["head_dim"],
    r"^qwen3_omni_moe_talker_text$": ["head_dim"],
    r"^lfm2$": ["block_ff_dim"],
    r"^(falcon_)?mamba$": ["intermediate_size"],
}
FULL, SLIDING, LINEAR = "full_attention", "sliding_attention", "linear_attention"
LAYER_TYPES = {
    r"^(gemma[234]|cohere2|olmo3|gpt_oss|ministral$|mimo)": [FULL, SLIDING],
    r"^(afmoe|cwm|dots1|exaone|laguna|mellum|vaultgemma)|_swa$": [FULL, SLIDING],
    r"^(qwen3_5|qwen3_next|minimax$|kimi_linear|granitemoehybrid|olmo_hybrid)": [FULL, LINEAR],
    r"^(step3p5|cohere_compass|modernbert$)": [FULL, SLIDING],
    r"^(inkling|zaya)": ["hybrid", "hybrid_sliding"],
    r"^minimax_m3": [FULL, "minimax_m3_sparse"],
    r"^lfm2": [FULL, "conv"],
    r"^llama4": [FULL, "chunked_attention"],
}
SUB_TYPES = {
    "llava": {"text_config": ["llama", "qwen2"], "vision_config": ["clip_vision_model"]},
    "llava_next": {"text_config": ["mistral"], "vision_config": ["clip_vision_model"]},
    "mistral3": {"text_config": ["mistral", "ministral3"], "vision_config": ["pixtral"]},
    "kimi_k25": {"text_config": ["deepseek_v3"]},
    "minicpmv4_6": {"text_config": ["qwen3_5_text"]},
    "minimax_m3_vl": {
        "text_config": ["minimax_m3_vl_text"],
        "vision_config": ["minimax_m3_vl_vision"],
    },
    "qwen2_audio": {"text_config": ["qwen2"], "audio_config": ["qwen2_audio_encoder"]},
    "voxtral": {"text_config": ["llama"], "audio_config": ["voxtral_encoder"]},
    "qwen3_asr": {"text_config": ["qwen3"], "audio_config": ["qwen3_asr_encoder"]},
    "fuyu": {"text_config": ["persimmon"]},
    "got_ocr2": {"text_config": ["qwen2"]},
    "paligemma": {"text_config": ["gemma", "gemma2"], "vision_config": ["siglip_vision_model"]},
    "llava_onevision": {"text_config": ["qwen2"], "vision_config": ["siglip_vision_model"]},
    "internvl": {"text_config": ["qwen2", "qwen3"]},
    "aya_vision": {"text_config": ["cohere2"], "vision_config": ["siglip_vision_model"]},
    "cohere2_vision": {"text_config": ["cohere2"], "vision_config": ["siglip_vision_model"]},
    "lfm2_vl": {"text_config": ["lfm2"], "vision_config": ["siglip2_vision_model"]},
    "lighton_ocr": {"text_config": ["qwen3"], "vision_config": ["pixtral"]},
    "exaone4_5": {"text_config": ["exaone4"], "vision_config": ["exaone4_5_vision"]},
    "glmasr": {"text_config": ["llama"], "audio_config": ["glmasr_encoder"]},
    "idefics3": {"text_config": ["llama"]},
    "smolvlm": {"text_config": ["llama"]},
    "gemma4_assistant": {"text_config": ["gemma4_text"]},
    "gemma4_unified_assistant": {"text_config": ["gemma4_unified_text"]},
}
# The tables of classes with other heads than a language model's.
ENCODER_HEADS = ("", "FOR_MASKED_LM_", "FOR_TOKEN_CLASSIFICATION_", "FOR_QUESTION_ANSWERING_")
SEQ2SEQ_HEADS = ("", "FOR_SEQ_TO_SEQ_CAUSAL_LM_", "FOR_SPEECH_SEQ_2_SEQ_")


def head_classes(model_type: str) -> list[str]:
    """The classes that encoders and encoder-decoders are saved by."""
    tables: tuple[str, ...] = ()
    if re.search(r"bert|^(electra|ernie|mpnet|big_bird|roformer|xmod|data2vec-text)$", model_type):
        tables = ENCODER_HEADS
    elif getattr(CONFIG_MAPPING[BUILT_AS.get(model_type, model_type)], "is_encoder_decoder", False):
        tables = SEQ2SEQ_HEADS
    if not tables:
        return []
    mappings = [
        getattr(modeling_auto, f"MODEL_{table}MAPPING_NAMES")
        for table in (*tables, "FOR_SEQUENCE_CLASSIFICATION_")
    ]
    classes = [names[model_type] for names in mappings if model_type in names]
    return classes + ["T5EncoderModel"] * (model_type == "t5")


def matching(table: dict[str, Any], name: str) -> Any:
    return next((value for pattern, value in table.items() if re.search(pattern, name)), None)


def per_layer_keys(model_type: str, fields: set[str], layers: int, random: Random) -> Json:
    """Lists with an item for each layer, or naming some of the layers."""

    def each(*labels: Any) -> list[Any]:
        return [random.choice(labels) for _ in range(layers)]

    def some() -> list[int]:
        return sorted(random.sample(range(layers), random.randrange(layers)))

    lists: Json = {key: some() for key in ("mlp_only_layers", "moe_layers", "full_attn_idxs")}
    lists |= {"cross_attention_layers": some(), "no_rope_layers": each(0, 1)}
    lists |= {"indexer_types": ["full", *each("full", "shared")[1:]]}
    lists |= {"attn_layer_indices": some(), "num_attention_heads_per_layer": each(4, 8)}
    lists |= {"local_layer_ids": some(), "global_attn_indexes": some()}
    lists |= {
        "block_types": each("recurrent", "attention")[:3],
        "attn_layers": each("local", "lsh"),
    }
    lists |= {"upsample_rates": each(2, 3)[:3], "upsampling_ratios": each(2, 3)[:2]}
    lists |= {"resblock_kernel_sizes": each(3, 5)[:2], "enc_channels": [*each(16, 32)[:3], 8, 48]}
    if labels := matching(LAYER_TYPES, model_type):
        lists["layer_types"] = each(*labels)
    v4 = model_type == "deepseek_v4"
    lists["mlp_layer_types"] = each("moe", "hash_moe") if v4 else each("dense", "sparse")
    lists = {key: value for key, value in lists.items() if key in fields}
    full = some()
    linear = {
        "full_attn_layers": [i + 1 for i in full],
        "kda_layers": [i + 1 for i in range(layers) if i not in full],
        "num_heads": 2,
    }
    particular: dict[str, Json] = {
        "deepseek_v4": {"compress_ratios": [*each(0, 4, 128), 0]},
        "gemma3n_text": {"intermediate_size": each(40, 72)},
        "gemma4_text": {"per_layer_config": {str(layers - 1): {"head_dim": 48}}},
        "hunyuan_v1_moe": {"moe_topk": each(1, 2)},
        "laguna": {"gating": random.choice(["per-head", "per-element"])},
        "step3p5": {
            "moe_layers_enum": ",".join(map(str, some())),
            "attention_other_setting": {"num_attention_heads": 6},
        },
        "minimax_m3_vl_text": {
            "moe_layer_freq": each(0, 1),
            "sparse_attention_config": {"sparse_attention_freq": each(0, 1), "sparse_index_dim": 8},
        },
        "t5": {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
        "xlstm": {"weight_mode": "fused", "qk_dim_factor": 1.0, "ffn_proj_factor": 1.3},
        "xmod": {"languages": ["en_XX", "de_DE"]},
        "kimi_linear": {"linear_attn_config": linear},
    }
    lists |= particular.get(model_type, {})
    return {key: value for key, value in lists.items() if random.random() < 0.5}


def make_consistent(model_type: str, config: Json, layers: int, random: Random) -> None:
    """Sets what must agree with the keys that were drawn."""
    if model_type == "mamba2":
        config["head_dim"] = config["hidden_size"] * config["expand"] // config["num_heads"]
    elif re.search(r"^(qwen2(_5)?_vl|glm4v(_moe)?|glm_ocr)_text$", model_type):
        pairs = config.get("head_dim", config["hidden_size"] // config["num_attention_heads"]) // 2
        rope = {"rope_type": "default", "mrope_section": [pairs - 2, 1, 1]}
        config["rope_parameters"] = rope | {"partial_rotary_factor": 1.0}
    elif model_type == "gpt_neo":
        config["attention_types"] = [[["global", "local"], layers // 2], [["local"], layers % 2]]
    elif model_type == "nemotron_h":
        config["hybrid_override_pattern"] = "M*" + "".join(random.choices("M*E-", k=layers))
    elif model_type == "lfm2_moe":
        config["layer_types"] = [FULL, *random.choices([FULL, "conv"], k=layers - 1)]
    elif model_type in ("zamba", "zamba2"):
        kinds = random.choices(["mamba", "hybrid"], k=layers - 3)
        config |= {"layers_block_type": ["mamba", "hybrid", *kinds, "hybrid"]}
        config |= {"use_mamba_kernels": False, "num_key_value_heads": config["num_attention_heads"]}
        config.pop("attention_hidden_size", None)
    elif model_type == "reformer":
        half = config["hidden_size"] // 2
        config |= {"is_decoder": True, "axial_pos_embds_dim": [half, half]}
    elif "decoder_layers" in config and "encoder_layers" in config:
        # transformers gives a decoder's cache as many layers as the encoder has.
        config["encoder_layers"] = layers + random.randrange(2)
        config.pop("decoder_vocab_size", None)
    elif model_type == "cohere_compass_text":
        pairs = config["hidden_size"] // config["num_attention_heads"] // 2
        sections = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [1, 1, pairs - 2]}
        config["rope_parameters"] = {FULL: sections, SLIDING: sections}
    elif model_type == "dbrx":
        del config["tie_word_embeddings"]
    elif model_type == "xmod":
        config |= {"is_decoder": True, "default_language": "en_XX"}
    elif model_type == "xlm":
        config["asm"] = False
    elif model_type == "zaya":
        config["num_experts_per_tok"] = 1
    elif model_type == "qwen4_exp_text":
        config |= {"indexer_kv_heads": 1, "indexer_budget": 8, "indexer_compress_ratio": 2}
        config |= {"indexer_head_dim": 32, "heads_per_ngram": 2, "ple_embed_dim": 48}
        config |= {"ple_layer_ids": random.sample([1, 2, 3], random.randrange(3))}
    elif model_type == "qwen3_omni_moe_talker_text":
        config["shared_expert_intermediate_size"] = 24
    elif model_type == "bert-generation" or "type_vocab_size" in config:
        config["is_decoder"] = True
    elif model_type == "bamba":
        config["mamba_d_head"] = "auto"
    elif model_type == "helium":
        config["head_dim"] = config["hidden_size"] // config["num_attention_heads"]
    elif "kv_lora_rank" in config:
        config["num_key_value_heads"] = config["num_attention_heads"]
        if model_type == "longcat_flash":
            del config["qk_head_dim"]
    elif "kv_n_heads" in config:
        config |= {"rope_theta": 1e4, "clip_qkv": 8.0}
    elif "thinker_hidden_size" in config:
        config["spatial_merge_size"] = 2


def draw_keys(config_class: Any, random: Random, drop: float) -> Json:
    model_type = config_class.model_type
    fields = {field.name: field for field in dataclasses.fields(config_class)}
    layers = random.randint(3, 6)
    config: Json = {}
    optional = matching(EXTRA_KEYS, model_type) or []
    for key in [*fields, *optional]:
        annotation = str(fields[key].type) if key in fields else "int"
        if key.endswith("_per_layer") and "list" in annotation:
            continue
        if "bool" in annotation and not re.search(LEFT_ALONE, key):
            config[key] = random.random() < 0.5
        elif re.search(LAYERS, key):
            config[key] = layers if "vocab_size" in fields else 2
        elif re.search(r"\b(int|float)\b", annotation) and (values := matching(CHOICES, key)):
            if key in optional and random.random() < 0.5:
                continue
            config[key] = (
                None if "None" in annotation and random.random() < drop else random.choice(values)
            )
    config |= per_layer_keys(model_type, set(fields), layers, random)
    make_consistent(model_type, config, layers, random)
    # The default ids lie outside a small vocabulary, and the other keys have no default.
    kept = r"token_(id|index)$|^rope_theta$|^indexer_(n_|kv_|head_|budget|compress)"
    config = {k: v for k, v in config.items() if re.search(kept, k) or random.random() >= drop}
    for key, sub_class in config_class.sub_configs.items():
        if types := SUB_TYPES.get(model_type, {}).get(key):
            config[key] = draw(random.choice(types), random, drop)
        elif model_type not in ("mpt", "moshi"):
            config[key] = draw_keys(sub_class, random, drop)
    if model_type.endswith("_assistant"):
        switches = ("enable_moe_block", "use_double_wide_mlp")
        sizes = (
            "hidden_size_per_layer_input",
            "vocab_size_per_layer_input",
            "num_kv_shared_layers",
        )
        config["text_config"] |= dict.fromkeys(switches, False) | dict.fromkeys(sizes, 0)
    return config


def draw(model_type: str, random: Random, drop: float) -> Json:
    """A config, of whose keys about the share `drop` are left out and as many are null."""
    config_class = CONFIG_MAPPING[BUILT_AS.get(model_type, model_type)]
    return {"model_type": model_type} | draw_keys(config_class, random, drop)
