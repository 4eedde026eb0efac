"""A config of any model type that is small enough to run in a moment."""

from typing import Any

import transformers

# Each applies where the type's default config has that key. Widths are multiples of 64, because
# bitsandbytes' CPU kernel picks wrong scales for some other row lengths.
SMALL_KEYS = {
    64: """hidden_size n_embd d_model embed_dim word_embed_proj_dim out_hidden_size kv_lora_rank
        q_lora_rank moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size
        moe_shared_expert_intermediate_size hidden_size_per_layer_input laurel_rank time_step_rank
        mamba_dt_rank""",
    128: """intermediate_size ffn_dim ffn_hidden_size n_inner intermediate_size_mlp mamba_d_ssm
        vocab_size vocab_size_per_layer_input max_position_embeddings n_positions""",
    4: """num_hidden_layers n_layer n_layers num_layers depth num_experts num_local_experts
        n_routed_experts""",
    2: """num_attention_heads n_head n_heads num_heads num_key_value_heads num_kv_heads
        num_experts_per_tok linear_num_key_heads linear_num_value_heads index_n_heads""",
    32: """head_dim v_head_dim linear_key_head_dim linear_value_head_dim index_head_dim
        global_head_dim mamba_d_head mamba_head_dim""",
    16: """qk_rope_head_dim qk_nope_head_dim rotary_dim state_size mamba_d_state ssm_state_size
        chunk_size mamba_chunk_size""",
    1: "n_group n_groups topk_group first_k_dense_replace pad_token_id bos_token_id eos_token_id",
}
SMALL = {key: value for value, keys in SMALL_KEYS.items() for key in keys.split()}

MROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 6, 6]}}
HALF_MROPE = {
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e4,
        "mrope_section": [2, 3, 3],
        "partial_rotary_factor": 0.5,
    }
}
LATENT = {"head_dim": 16}
SPECIAL: dict[str, dict[str, Any]] = {
    "deepseek_v2": LATENT,
    "deepseek_v3": LATENT,
    "deepseek_v32": LATENT,
    "glm_moe_dsa": LATENT,
    "falcon_h1": {"mamba_n_heads": 4},
    "glm4v_text": HALF_MROPE,
    "glm4v_moe_text": HALF_MROPE,
    "gemma3n_text": {"num_kv_shared_layers": 0},
    "kimi_linear": {"num_experts_per_tok": 2},
    "mimo_v2_flash": {"num_key_value_heads": 1},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]]},
    "granitemoehybrid": {"mamba_n_heads": 4, "layer_types": ["mamba", "attention"] * 2},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "lfm2": {"full_attn_idxs": [1, 3]},
    "mamba2": {"num_heads": 4},
    "nemotron_h": {"mamba_num_heads": 4, "use_mamba_kernels": False},
    "qwen2_vl_text": MROPE,
    "qwen2_5_vl_text": MROPE,
    "qwen3_vl_text": MROPE,
    "qwen3_vl_moe_text": MROPE,
}


def small_settings(default: Any) -> dict[str, Any]:
    settings: dict[str, Any] = {key: SMALL[key] for key in default.to_dict() if key in SMALL}
    for name in default.sub_configs:
        part = getattr(default, name, None)
        if name.endswith(("text_config", "vision_config", "audio_config")) and part is not None:
            settings[name] = {"model_type": part.model_type, **small_settings(part)}
    return settings | SPECIAL.get(default.model_type, {})


def tiny_config(model_type: str) -> Any:
    default = transformers.AutoConfig.for_model(model_type)
    return transformers.AutoConfig.for_model(model_type, **small_settings(default))
