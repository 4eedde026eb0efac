#include "planner/checkpoint/gguf_config.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "fmt/format.h"
#include "quant/file/checkpoint.h"

namespace blockfit {
namespace {

struct Renaming {
  std::string_view gguf;
  std::string_view config;
};

// general.architecture to model_type. For these, the keys below determine the cache.
constexpr auto kArchitectures = std::to_array<Renaming>({
    {"llama", "llama"},
    {"qwen2", "qwen2"},
    {"qwen2moe", "qwen2_moe"},
    {"qwen3", "qwen3"},
    {"qwen3moe", "qwen3_moe"},
    {"gemma", "gemma"},
    {"gemma2", "gemma2"},
    {"gemma3", "gemma3_text"},
    {"phi3", "phi3"},
});

constexpr auto kKeys = std::to_array<Renaming>({
    {"block_count", "num_hidden_layers"},
    {"context_length", "max_position_embeddings"},
    {"embedding_length", "hidden_size"},
    {"feed_forward_length", "intermediate_size"},
    {"attention.head_count", "num_attention_heads"},
    {"attention.head_count_kv", "num_key_value_heads"},
    {"attention.key_length", "head_dim"},
    {"attention.sliding_window", "sliding_window"},
    {"expert_count", "num_experts"},
    {"expert_count", "num_local_experts"},
    {"expert_used_count", "num_experts_per_tok"},
    {"expert_feed_forward_length", "moe_intermediate_size"},
    {"expert_shared_feed_forward_length", "shared_expert_intermediate_size"},
});

const StoredTensor* Find(const Checkpoint& checkpoint, std::string_view name) {
  const auto tensor = std::ranges::find(checkpoint.tensors, name, &StoredTensor::name);
  return tensor == checkpoint.tensors.end() ? nullptr : &*tensor;
}

}  // namespace

std::optional<std::string> ConfigFromGguf(const Checkpoint& checkpoint) {
  const auto text = [&](std::string_view key) -> std::string_view {
    const auto entry = checkpoint.metadata.find(key);
    return entry == checkpoint.metadata.end() ? std::string_view() : entry->second;
  };
  const auto* architecture =
      std::ranges::find(kArchitectures, text("general.architecture"), &Renaming::gguf);
  const StoredTensor* embedding = Find(checkpoint, "token_embd.weight");
  if (architecture == kArchitectures.end() || embedding == nullptr || embedding->shape.empty()) {
    return std::nullopt;
  }
  // llama.cpp writes 0 for "not used".
  const auto number = [&](std::string_view key) {
    int64_t value = 0;
    return absl::SimpleAtoi(text(absl::StrCat(architecture->gguf, ".", key)), &value) ? value : 0;
  };
  const bool mixtral = architecture->gguf == "llama" && number("expert_count") > 0;
  std::string config =
      fmt::format(R"({{"model_type": "{}", "vocab_size": {}, "tie_word_embeddings": {})",
                  mixtral ? "mixtral" : architecture->config, embedding->shape[0],
                  Find(checkpoint, "output.weight") == nullptr);
  for (const Renaming& key : kKeys) {
    if (const int64_t value = number(key.gguf); value > 0) {
      fmt::format_to(std::back_inserter(config), R"(, "{}": {})", key.config, value);
    }
  }
  return config + "}";
}

}  // namespace blockfit
