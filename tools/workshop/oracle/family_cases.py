"""Small configs of the families that transformers lacks, with the keys of the published ones.

A tuple lists the values that a key may take. No value comes from blockfit's families.
"""

from random import Random
from typing import Any

Json = dict[str, Any]
EITHER = (False, True)
LAYERS = 4

DENSE: Json = {
    "hidden_size": (512, 1024),
    "intermediate_size": (384, 640),
    "num_attention_heads": (4, 8),
    "num_key_value_heads": (1, 2, 4),
    "num_hidden_layers": LAYERS,
    "vocab_size": (1024, 1280),  # vLLM pads others.
    "max_position_embeddings": 2048,
    "tie_word_embeddings": EITHER,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "rope_theta": 10000.0,
}
BAILING = DENSE | {
    "head_dim": (64, 128),
    "num_experts": (4, 8),
    "num_experts_per_tok": 2,
    "num_shared_experts": (0, 1, 2),
    "moe_intermediate_size": (128, 256),
    "moe_shared_expert_intermediate_size": (128, 384),
    "first_k_dense_replace": (0, 1, 2),
    "norm_topk_prob": True,
    "embedding_dropout": 0.0,
    "use_bias": False,  # vLLM cannot add a bias to shared experts.
    "use_qkv_bias": EITHER,
    "use_qk_norm": EITHER,
    "use_rmsnorm": EITHER,
}
LATENT: Json = {
    "q_lora_rank": (None, 192),
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
}
DEEPSEEK = DENSE | {
    "n_routed_experts": (4, 8),
    "n_shared_experts": (1, 2),
    "num_experts_per_tok": 2,
    "moe_intermediate_size": (128, 256),
    "first_k_dense_replace": (0, 1, 2),
    "moe_layer_freq": (1, 2),
    "norm_topk_prob": False,
    "tie_word_embeddings": False,
}
GTE = DENSE | {
    "type_vocab_size": (0, 64),
    "hidden_act": "gelu",
    "position_embedding_type": "rope",
    "layer_norm_eps": 1e-12,
    "num_key_value_heads": 4,
    "num_attention_heads": 4,
    "num_labels": 1,
}
VIT: Json = {
    "hidden_size": (128, 256),
    "intermediate_size": (192, 320),
    "num_attention_heads": 2,
    "num_hidden_layers": (2, 3),
    "image_size": (56, 112),
    "patch_size": 14,
}
PARAMS: Json = {
    "dim": (512, 1024),
    "hidden_dim": (384, 640),
    "n_heads": (4, 8),
    "n_kv_heads": (2, 4),
    "n_layers": LAYERS,
    "head_dim": (64, 128),
    "vocab_size": 1024,
    "norm_eps": 1e-6,
    "rope_theta": 10000.0,
    "max_position_embeddings": 2048,
}
PIXTRAL = VIT | {
    "num_channels": 3,
    "rope_theta": 10000.0,
    "image_token_id": 10,
    "adapter_bias": EITHER,
    "spatial_merge_size": 2,
    "add_pre_mm_projector_layer_norm": EITHER,
    "mm_projector_id": ("patch_merge", ""),
}


def typed(model_type: str, class_name: str, keys: Json) -> Json:
    return {"model_type": model_type, "architectures": [class_name]} | keys


def nas_block(attends: bool, feeds: bool) -> Json:
    return {
        "attention": {"no_op": not attends, "n_heads_in_group": (1, 2, 4) if attends else None},
        "ffn": {"no_op": not feeds, "ffn_mult": (1.3125, 2.625) if feeds else None},
    }


INTERNLM2 = typed("internlm2", "InternLM2ForCausalLM", DENSE)
# For each family, the configs to draw from.
CASES: dict[str, list[Json]] = {
    "PanguEmbedded": [
        typed("PanguEmbedded", "PanguEmbeddedForCausalLM", DENSE | {"bias": EITHER}),
    ],
    "BailingMoeV3ForCausalLM": [
        typed("bailing_hybrid", "BailingMoeV3ForCausalLM", BAILING | LATENT)
        | {"layer_group_size": (2, 3), "tie_word_embeddings": False, "num_shared_experts": (1, 2)}
        | {"num_attention_heads": 4, "num_key_value_heads": 4, "head_dim": 128}
        | {"gated_attention_proj_granularity_type": (None, "head_wise", "element_wise")}
        | {"short_conv_kernel_size": 4, "n_group": 1, "topk_group": 1, "no_kda_lora": True}
        | {"routed_scaling_factor": 1.0}
    ],
    "bailing_moe": [typed("bailing_moe", "BailingMoeV2ForCausalLM", BAILING)],
    "bailing_hybrid": [
        typed("bailing_hybrid", "BailingMoeV2_5ForCausalLM", BAILING | LATENT)
        | {"layer_group_size": (2, 4), "tie_word_embeddings": False, "num_key_value_heads": 4}
        | {"num_attention_heads": 4}
    ],
    "chatglm": [
        typed("chatglm", "ChatGLMModel", {"num_layers": LAYERS, "hidden_size": (512, 1024)})
        | {"ffn_hidden_size": (384, 640), "num_attention_heads": (4, 8), "seq_length": 2048}
        | {"padded_vocab_size": 1024, "multi_query_group_num": 2, "original_rope": True}
        | dict.fromkeys(("add_bias_linear", "add_qkv_bias", "multi_query_attention"), EITHER)
        | dict.fromkeys(("rmsnorm", "post_layer_norm", "tie_word_embeddings"), EITHER)
    ],
    "deepseek": [typed("deepseek", "DeepseekForCausalLM", DEEPSEEK)],
    "exaone": [typed("exaone", "ExaoneForCausalLM", DENSE | {"head_dim": (64, 128)})],
    "gte": [typed("gte", "GteModel", GTE)],
    "internlm2": [
        INTERNLM2,
        INTERNLM2 | {"architectures": ["InternLM2ForRewardModel"], "tie_word_embeddings": False},
    ],
    "internlm3": [
        typed("internlm3", "InternLM3ForCausalLM", DENSE)
        | {"head_dim": (64, 128), "bias": bias, "qkv_bias": bias}
        for bias in EITHER
    ],
    "internvl_chat": [
        typed("internvl_chat", "InternVLChatModel", {"llm_config": INTERNLM2})
        | {"downsample_ratio": 0.5, "select_layer": -1, "force_image_size": None}
        | {"ps_version": "v2"}
        | {
            "vision_config": VIT
            | {"qkv_bias": EITHER, "qk_normalization": EITHER, "hidden_act": "gelu"}
            | {"norm_type": ("rms_norm", "layer_norm"), "layer_norm_eps": 1e-6}
            | {"initializer_factor": 1.0}
        }
    ],
    "iquestcoder": [typed("iquestcoder", "IQuestCoderForCausalLM", DENSE | {"head_dim": 64})],
    "mimo": [typed("mimo", "MiMoForCausalLM", DENSE)],
    "minicpm": [
        typed("minicpm", "MiniCPMForCausalLM", DENSE)
        | {"scale_emb": 12, "dim_model_base": 256, "scale_depth": 1.4}
        | {"num_experts": experts, "num_experts_per_tok": 2}
        for experts in (0, (4, 8))
    ],
    "minicpmv": [
        typed("minicpmv", "MiniCPMV", DENSE)
        | {"version": version, "query_num": (64, 96), "drop_vision_last_layer": EITHER}
        | {"vision_config": VIT | {"model_type": "siglip_vision_model"}}
        for version in (2.6, 4.0, 4.5)
    ],
    "mistral_params": [
        PARAMS | {"tied_embeddings": EITHER, "sliding_window": (None, 256, [None, 256])},
        PARAMS | {"vision_encoder": PIXTRAL},
        PARAMS
        | LATENT
        | {"n_kv_heads": 4, "n_heads": 4}
        | {"llama_4_scaling": {"beta": 0.1, "original_max_position_embeddings": 2048}}
        | {
            "moe": {"num_experts": (4, 8), "num_experts_per_tok": 2, "expert_hidden_dim": 128}
            | {"num_shared_experts": (1, 2), "first_k_dense_replace": (1, 2), "route_every_n": 1}
            | {"routed_scale": 1.0, "num_expert_groups": 1, "num_expert_groups_per_tok": 1}
        },
    ],
    "molmo": [
        typed("molmo", "MolmoForCausalLM", DENSE)
        | {"embedding_size": 1536, "qkv_bias": EITHER, "attention_layer_norm": EITHER}
        | {"norm_after": EITHER, "weight_tying": False, "tie_word_embeddings": False}
        | {"layer_norm_type": "rms", "layer_norm_eps": 1e-6, "clip_qkv": None}
    ],
    "nemotron-nas": [
        typed("nemotron-nas", "DeciLMForCausalLM", DENSE)
        | {"num_key_value_heads": None, "attention_bias": EITHER}
        | {"block_configs": [nas_block(i != 1, i != 2) for i in range(LAYERS)]}
    ],
    "new": [typed("new", "GteNewModel", GTE), typed("new", "GteNewForSequenceClassification", GTE)],
    "orion": [typed("orion", "OrionForCausalLM", DENSE)],
    "solar": [
        typed("solar", "SolarForCausalLM", DENSE)
        | {"head_dim": 64, "attention_bias": EITHER, "mlp_bias": EITHER}
    ],
    "sarvam_mla": [
        typed("sarvam_mla", "SarvamMLAForCausalLM", DEEPSEEK | LATENT)
        | {"num_key_value_heads": 4, "num_attention_heads": 4, "moe_layer_freq": 1}
    ],
    "sarvam_moe": [
        typed("sarvam_moe", "SarvamMoEForCausalLM", BAILING) | {"num_shared_experts": 1}
    ],
}


def draw(template: Any, random: Random) -> Any:
    if isinstance(template, tuple):
        return random.choice(template)
    if isinstance(template, list):
        return [draw(item, random) for item in template]
    if isinstance(template, dict):
        return {key: draw(value, random) for key, value in template.items()}
    return template
