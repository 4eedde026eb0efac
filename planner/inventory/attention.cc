#include <cstdint>
#include <string_view>
#include <variant>

#include "planner/inventory/inventory.h"
#include "planner/inventory/parts.h"
#include "planner/inventory/tensor_writer.h"
#include "planner/spec/layer_spec.h"

namespace blockfit {
namespace {

Split ByKvHead(int64_t extent, int64_t kv_heads) {
  return {.axis = 0, .grouped_extent = extent, .groups = kv_heads};
}

void AddQkNorm(const HeadAttentionSpec& spec, std::string_view leaf, int64_t heads,
               const TensorWriter& out) {
  const NormKind kind = spec.qk_norm_bias ? NormKind::kWeightAndBias : NormKind::kWeight;
  switch (spec.qk_norm) {
    case QkNorm::kNone:
      break;
    case QkNorm::kShared:
      out.Norm(leaf, {spec.head_dim}, kind);
      break;
    case QkNorm::kPerHead:
      out.Norm(leaf, {heads, spec.head_dim}, kind, ByKvHead(heads, heads));
      break;
    case QkNorm::kSeparate:
      out.Repeated(heads).Norm(leaf, {spec.head_dim}, kind);
      break;
    case QkNorm::kFlat:
      out.Norm(leaf, {heads * spec.head_dim}, kind);
      break;
  }
}

void AddQkv(const HeadAttentionSpec& spec, int64_t hidden, const TensorWriter& out) {
  const int64_t queries = spec.heads * spec.head_dim * (spec.output_gate ? 2 : 1);
  const int64_t keys = spec.shares_kv ? 0 : spec.kv_heads * spec.head_dim;
  const int64_t values = spec.shares_kv || spec.value_from_key ? 0 : spec.kv_heads * spec.value_dim;
  if (spec.fused_qkv) {
    out.Linear("qkv_proj", queries + keys + values, hidden, ByKvHead(keys + values, spec.kv_heads),
               spec.qkv_bias);
    return;
  }
  out.Linear("q_proj", queries, hidden, kByOutput, spec.qkv_bias);
  if (keys > 0) {
    out.Linear("k_proj", keys, hidden, ByKvHead(keys, spec.kv_heads), spec.qkv_bias);
  }
  if (values > 0) {
    out.Linear("v_proj", values, hidden, ByKvHead(values, spec.kv_heads), spec.qkv_bias);
  }
}

AttentionGeometry Add(const HeadAttentionSpec& spec, int64_t hidden, const TensorWriter& out) {
  AddQkv(spec, hidden, out);
  out.Linear("o_proj", hidden, spec.heads * spec.value_dim, kByInput, spec.output_bias);
  AddQkNorm(spec, "q_norm", spec.heads, out);
  if (!spec.shares_kv) AddQkNorm(spec, "k_norm", spec.kv_heads, out);
  if (spec.sinks) out.Parameter("sinks", {spec.heads}, kByOutput);
  return {.query_heads = spec.heads,
          .kv_heads = spec.kv_heads,
          .key_width = spec.head_dim,
          .value_width = spec.value_dim,
          .shares_kv = spec.shares_kv};
}

// The indexer's queries come from the attention's low-rank query.
TensorWriter AddIndexerQueries(const IndexerSpec& spec, int64_t query_rank, int64_t hidden,
                               const TensorWriter& out) {
  TensorWriter indexer = out.Module("indexer", TensorRole::kIndexer);
  indexer.Linear("wq_b", spec.heads * spec.head_dim, query_rank, kReplicated);
  indexer.Linear("weights_proj", spec.heads, hidden, kReplicated);
  return indexer;
}

AttentionGeometry Add(const LatentAttentionSpec& spec, int64_t hidden, const TensorWriter& out) {
  const int64_t queries = spec.heads * (spec.nope_dim + spec.rope_dim);
  if (spec.query_rank) {
    out.Linear("q_a_proj", *spec.query_rank, hidden, kReplicated, spec.bias);
    out.Norm("q_a_layernorm", {*spec.query_rank});
    out.Linear("q_b_proj", queries, *spec.query_rank, kByOutput);
  } else {
    out.Linear("q_proj", queries, hidden, kByOutput);
  }
  const int64_t cached = spec.kv_rank + spec.rope_dim;
  out.Linear("kv_a_proj_with_mqa", cached, hidden, kReplicated, spec.bias);
  out.Norm("kv_a_layernorm", {spec.kv_rank});
  out.Linear("kv_b_proj", spec.heads * (spec.nope_dim + spec.value_dim), spec.kv_rank, kByOutput);
  out.Linear("o_proj", hidden, spec.heads * spec.value_dim, kByInput, spec.bias);
  if (spec.indexer) {
    const TensorWriter indexer =
        AddIndexerQueries(*spec.indexer, spec.query_rank.value_or(hidden), hidden, out);
    indexer.Linear("wk", spec.indexer->head_dim, hidden, kReplicated);
    indexer.Norm("k_norm", {spec.indexer->head_dim}, NormKind::kWeightAndBias);
  }
  return {.query_heads = spec.heads,
          .kv_heads = 1,
          .key_width = cached,
          .latent_width = spec.kv_rank,
          .rope_width = spec.rope_dim,
          .indexer_width = spec.indexer ? spec.indexer->head_dim : 0};
}

// Pools tokens into entries of `width`. Where an indexer picks among the
// entries, neighbouring pools overlap, and each token feeds two of them.
void AddCompressor(const CompressedAttentionSpec& spec, int64_t width, int64_t hidden,
                   const TensorWriter& out) {
  const int64_t projected = spec.indexer ? 2 * width : width;
  out.Linear("wkv", projected, hidden, kReplicated);
  out.Linear("wgate", projected, hidden, kReplicated);
  out.Parameter("ape", {spec.compression, projected});
  out.Norm("norm", {width});
}

AttentionGeometry Add(const CompressedAttentionSpec& spec, int64_t hidden,
                      const TensorWriter& out) {
  const int64_t queries = spec.heads * spec.head_dim;
  const int64_t reduced = spec.output_groups * spec.output_rank;
  out.Linear("wq_a", spec.query_rank, hidden, kReplicated);
  out.Norm("q_norm", {spec.query_rank});
  out.Linear("wq_b", queries, spec.query_rank, kByOutput);
  out.Linear("wkv", spec.head_dim, hidden, kReplicated);
  out.Norm("kv_norm", {spec.head_dim});
  out.Linear("wo_a", reduced, queries / spec.output_groups, kByOutput);
  out.Linear("wo_b", hidden, reduced, kByInput);
  out.Parameter("attn_sink", {spec.heads}, kByOutput);
  if (spec.compression > 0) {
    AddCompressor(spec, spec.head_dim, hidden, out.Module("compressor", TensorRole::kAttention));
  }
  if (spec.indexer) {
    AddCompressor(spec, spec.indexer->head_dim, hidden,
                  AddIndexerQueries(*spec.indexer, spec.query_rank, hidden, out)
                      .Module("compressor", TensorRole::kIndexer));
  }
  return {.query_heads = spec.heads,
          .kv_heads = 1,
          .key_width = spec.head_dim,
          .latent_width = spec.head_dim - spec.rope_dim,
          .rope_width = spec.rope_dim,
          .indexer_width = spec.indexer ? spec.indexer->head_dim : 0,
          .compression = spec.compression};
}

}  // namespace

AttentionGeometry AddAttention(const AttentionSpec& spec, int64_t hidden, const TensorWriter& out) {
  const TensorWriter module = out.Module("self_attn", TensorRole::kAttention);
  return std::visit([&](const auto& part) { return Add(part, hidden, module); }, spec);
}

}  // namespace blockfit
