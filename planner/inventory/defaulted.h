// Keeps track of the main dimensions that a config leaves to its family's defaults.

#ifndef BLOCKFIT_PLANNER_INVENTORY_DEFAULTED_H_
#define BLOCKFIT_PLANNER_INVENTORY_DEFAULTED_H_

#include <algorithm>
#include <set>
#include <string>
#include <string_view>

namespace blockfit {

// Each item is a key and the value assumed for it: "text_config.vocab_size (32000)".
using Defaulted = std::set<std::string>;

// Whether a wrong guess at this setting, of a text model or a tower, would spoil the answer.
inline bool IsMainDimension(std::string_view setting) {
  // clang-format off
  constexpr std::string_view kMain[] = {
      "num_hidden_layers", "hidden_size", "intermediate_size", "vocab_size", "num_attention_heads",
      "num_key_value_heads", "head_dim", "kv_lora_rank", "num_experts", "moe_intermediate_size",
      "sliding_window", "max_position_embeddings", "mamba_d_state", "depth", "embed_dim",
      "conf_num_hidden_layers"};
  // clang-format on
  return std::ranges::find(kMain, setting) != std::end(kMain);
}

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_INVENTORY_DEFAULTED_H_
