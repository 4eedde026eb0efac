#include <algorithm>
#include <cstdint>
#include <optional>

#include "absl/strings/str_cat.h"
#include "planner/spec/layer_spec.h"
#include "planner/spec/read_layer.h"
#include "planner/spec/schedule.h"
#include "planner/spec/settings.h"
#include "quant/base/names.h"

namespace blockfit {
namespace {

constexpr Named<QkNorm> kQkNorms[] = {
    {"none", QkNorm::kNone},         {"shared", QkNorm::kShared}, {"per_head", QkNorm::kPerHead},
    {"separate", QkNorm::kSeparate}, {"flat", QkNorm::kFlat},
};

int64_t ReadKvHeads(int64_t heads, Settings& settings) {
  const int64_t kv_heads = settings.OptionalSize("num_key_value_heads").value_or(heads) *
                           settings.OptionalSize("kv_head_multiplier").value_or(1);
  if (heads % kv_heads == 0) return kv_heads;
  settings.Reject("num_key_value_heads", absl::StrCat(heads, " query heads cannot be shared among ",
                                                      kv_heads, " key-value heads"));
  return 1;
}

AttentionSpec ReadHeadAttention(const LayerChoice& choice, Settings& settings) {
  const int64_t heads = settings.Size("num_attention_heads");
  const int64_t head_dim = ReadHeadDim(settings);
  return HeadAttentionSpec{.heads = heads,
                           .kv_heads = ReadKvHeads(heads, settings),
                           .head_dim = head_dim,
                           .value_dim = settings.OptionalSize("v_head_dim").value_or(head_dim),
                           .qk_norm = settings.Choice("qk_norm", kQkNorms),
                           .qk_norm_bias = settings.Flag("qk_norm_bias"),
                           .fused_qkv = settings.Flag("fused_qkv"),
                           .qkv_bias = settings.Flag("qkv_bias"),
                           .output_bias = settings.Flag("output_bias"),
                           .output_gate = settings.Flag("output_gate"),
                           .sinks = settings.Flag("attention_sinks"),
                           .value_from_key = settings.Flag("value_from_key"),
                           .shares_kv = choice.shares_kv};
}

IndexerSpec ReadIndexer(Settings& settings) {
  return {.heads = settings.Size("index_n_heads"), .head_dim = settings.Size("index_head_dim")};
}

AttentionSpec ReadLatentAttention(const LayerChoice& choice, Settings& settings) {
  LatentAttentionSpec spec = {.heads = settings.Size("num_attention_heads"),
                              .query_rank = settings.OptionalSize("q_lora_rank"),
                              .kv_rank = settings.Size("kv_lora_rank"),
                              .nope_dim = settings.Size("qk_nope_head_dim"),
                              .rope_dim = settings.Count("qk_rope_head_dim"),
                              .value_dim = settings.Size("v_head_dim"),
                              .bias = settings.Flag("qkv_bias")};
  if (settings.Flag("indexer") && choice.scheduled.indexer == IndexerType::kOwn) {
    spec.query_rank = settings.Size("q_lora_rank");  // The indexer reads the low-rank query.
    spec.indexer = ReadIndexer(settings);
  }
  return spec;
}

AttentionSpec ReadCompressedAttention(const LayerChoice& choice, Settings& settings) {
  CompressedAttentionSpec spec = {.heads = settings.Size("num_attention_heads"),
                                  .head_dim = settings.Size("head_dim"),
                                  .query_rank = settings.Size("q_lora_rank"),
                                  .output_groups = settings.Size("o_groups"),
                                  .output_rank = settings.Size("o_lora_rank")};
  spec.rope_dim = std::min(settings.Count("qk_rope_head_dim"), spec.head_dim - 1);
  if (spec.heads * spec.head_dim % spec.output_groups != 0) {
    settings.Reject("o_groups", "it must divide num_attention_heads x head_dim");
  }
  if (choice.scheduled.type == LayerType::kCompressedSparse) {
    spec.compression = settings.Size("sparse_compression");
    spec.indexer = ReadIndexer(settings);
  } else if (choice.scheduled.type == LayerType::kHeavilyCompressed) {
    spec.compression = settings.Size("heavy_compression");
  }
  return spec;
}

constexpr Named<AttentionSpec (*)(const LayerChoice&, Settings&)> kAttentionParts[] = {
    {"heads", ReadHeadAttention},
    {"latent", ReadLatentAttention},
    {"compressed", ReadCompressedAttention},
};

}  // namespace

int64_t ReadHeadDim(Settings& settings) {
  if (const std::optional<int64_t> given = settings.OptionalSize("head_dim")) return *given;
  const int64_t hidden = settings.Size("hidden_size");
  const int64_t heads = settings.Size("num_attention_heads");
  if (hidden < heads || (hidden % heads != 0 && settings.Flag("heads_divide_hidden"))) {
    settings.Reject("num_attention_heads",
                    absl::StrCat("it must divide the hidden size, ", hidden));
    return 1;
  }
  return hidden / heads;
}

AttentionSpec ReadAttention(const LayerChoice& choice, Settings& settings) {
  return settings.Choice("attention", kAttentionParts)(choice, settings);
}

}  // namespace blockfit
