// The words that a family file may use. docs/adding-a-family.md says what each means.

#ifndef BLOCKFIT_PLANNER_SPEC_VOCABULARY_H_
#define BLOCKFIT_PLANNER_SPEC_VOCABULARY_H_

#include <string_view>

namespace blockfit {

// clang-format off

// The settings that C++ reads. Sizes keep transformers' most common key as their name; switches are
// named after mechanisms.
inline constexpr std::string_view kPartSettings[] = {
    // The whole model
    "hidden_size", "vocab_size", "num_hidden_layers", "layer_types", "layer_types_set_depth",
    "norm", "final_norm", "transposed_linears", "bidirectional", "petals_ignores_groups",
    "per_layer_config",
    // Embedding and head
    "embedding_size", "extra_embedding_rows", "embedding_norm", "learned_positions",
    "extra_position_rows", "tie_word_embeddings", "text_may_tie_head", "lm_head_bias",
    // Positions
    "max_position_embeddings", "original_max_position_embeddings", "model_max_length",
    "context_is_scaled", "rotary", "rope_parameters", "partial_rotary_factor", "rotary_dim",
    "local_rotary",
    // Attention
    "attention", "num_attention_heads", "num_key_value_heads", "kv_head_multiplier", "head_dim",
    "v_head_dim", "heads_divide_hidden", "fused_qkv", "qkv_bias", "output_bias", "qk_norm",
    "qk_norm_bias", "output_gate", "attention_sinks", "value_from_key", "num_kv_shared_layers",
    "sliding_window", "use_sliding_window", "attention_chunk_size",
    // Latent and compressed attention
    "q_lora_rank", "kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "indexer",
    "index_n_heads", "index_head_dim", "o_groups", "o_lora_rank", "sparse_compression",
    "heavy_compression",
    // Recurrent mixers
    "recurrent", "state_dtype", "conv_kernel", "conv_bias", "mixer_input_bias", "mixer_output_bias",
    "mixer_norm", "fused_mixer_inputs", "mamba_channels", "mamba_expand", "mamba_d_state",
    "mamba_dt_rank", "mamba_n_heads", "mamba_d_head", "mamba_n_groups", "linear_num_key_heads",
    "linear_num_value_heads", "linear_key_head_dim", "linear_value_head_dim", "linear_num_heads",
    "linear_head_dim",
    // MLP
    "mlp", "intermediate_size", "mlp_ratio", "mlp_bias", "shrink_mlp_width", "mlp_width_multiplier",
    "mlp_width_multiple", "shared_kv_doubles_mlp",
    // Experts
    "num_experts", "num_experts_per_tok", "moe_intermediate_size", "fewest_experts",
    "expert_layout", "expert_bias", "router_bias", "score_bias", "moe_latent_size",
    "n_shared_experts", "shared_expert_intermediate_size", "shared_expert_gate",
    "mlp_beside_experts",
    // The residual stream
    "hc_mult", "altup_num_inputs", "hidden_size_per_layer_input", "vocab_size_per_layer_input",
    // Multi-token prediction
    "num_nextn_predict_layers", "prediction_layout",
};

// The modules and tensors that a family can rename; see TensorNames.
inline constexpr std::string_view kNameSlots[] = {
    "lm_head", "score",
    "model", "model.layers", "model.embed_tokens", "model.embed_positions", "model.embedding_norm",
    "model.norm", "model.project_in", "model.project_out",
    "self_attn", "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.qkv_proj",
    "self_attn.o_proj", "self_attn.q_norm", "self_attn.k_norm", "self_attn.sinks",
    "self_attn.q_a_proj", "self_attn.q_a_layernorm", "self_attn.q_b_proj",
    "self_attn.kv_a_proj_with_mqa", "self_attn.kv_a_layernorm", "self_attn.kv_b_proj",
    "indexer",
    "compressor",
    "mixer", "mixer.in_proj", "mixer.out_proj", "mixer.conv1d", "mixer.norm",
    "mlp", "mlp.gate_proj", "mlp.up_proj", "mlp.gate_up_proj", "mlp.down_proj",
    "moe", "moe.gate", "moe.gate.e_score_correction_bias", "moe.shared_expert_gate",
    "experts", "experts.gate_proj", "experts.up_proj", "experts.gate_up_proj", "experts.down_proj",
    "shared_experts", "shared_experts.gate_proj", "shared_experts.up_proj",
    "shared_experts.gate_up_proj", "shared_experts.down_proj",
    "mtp", "mtp.layers", "mtp.enorm", "mtp.hnorm", "mtp.eh_proj", "mtp.norm",
};

// clang-format on

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_VOCABULARY_H_
