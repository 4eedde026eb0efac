#include "planner/checkpoint/estimate.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "planner/checkpoint/tally.h"
#include "planner/inventory/inventory.h"
#include "planner/recipe/config_section.h"
#include "quant/base/checked.h"
#include "quant/base/errors.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"
#include "quant/file/checkpoint.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

using Words = std::initializer_list<std::string_view>;

// Far beyond any model, and small enough that products of heads, widths and layers fit in 64 bits.
constexpr int64_t kMostHeads = 1 << 16;

// The keys that most configs share, under their usual names. Nothing is known of the others, so a
// value that is no size counts as absent, which is 0.
class StandardKeys {
 public:
  explicit StandardKeys(const JsonNode& config)
      : section_{.keys = recipe::FindTextSection(config), .top = config, .inherits = true} {}

  JsonNode operator[](std::string_view key) const { return section_[key]; }

  int64_t Size(Words names, int64_t most = kMaxDimension) const {
    for (const std::string_view name : names) {
      if (const absl::StatusOr<int64_t> size = section_[name].Int(1, most); size.ok()) return *size;
    }
    return 0;
  }

 private:
  recipe::ConfigSection section_;
};

bool Mentions(std::string_view name, Words words) {
  return std::ranges::any_of(
      words, [name](std::string_view word) { return absl::StrContains(name, word); });
}

TensorRole GuessRole(const StoredTensor& tensor, bool in_block) {
  const std::string_view name = tensor.name;
  if (tensor.shape.size() < 2) return TensorRole::kOther;
  if (!in_block) {
    if (tensor.shape.size() > 2 || Mentions(name, {"vis", "audio", "pos"}))
      return TensorRole::kOther;
    if (Mentions(name, {"lm_head", "output", "embed_out"})) return TensorRole::kHead;
    return Mentions(name, {"emb", "wte"}) ? TensorRole::kEmbedding : TensorRole::kOther;
  }
  if (Mentions(name, {"shared_exp"})) return TensorRole::kSharedExpert;
  if (Mentions(name, {"experts", "_exps"})) return TensorRole::kRoutedExpert;
  return Mentions(name, {"attn", "attention"}) ? TensorRole::kAttention : TensorRole::kMlp;
}

// "experts.{}.w1" for "experts.7.w1", so that the copies of a tensor can be counted together.
std::string WithoutNumbers(std::string_view name) {
  std::vector<std::string_view> parts = absl::StrSplit(name, '.');
  for (std::string_view& part : parts) {
    if (!part.empty() && std::ranges::all_of(part, absl::ascii_isdigit)) part = kCopyPlaceholder;
  }
  return absl::StrJoin(parts, ".");
}

TensorSpec GuessSpec(const StoredTensor& tensor, bool in_block) {
  TensorSpec spec = {.name = WithoutNumbers(tensor.name),
                     .role = GuessRole(tensor, in_block),
                     .shape = {tensor.shape.begin(), tensor.shape.end()}};
  // An engine casts wide floats to its dtype. Codes stay as they are, and have no use for a shape.
  const Dtype dtype = tensor.type.dtype.value_or(Dtype::kUint8);
  if (!IsFloating(dtype) || DtypeBits(dtype) < 16) spec.dtype = Dtype::kUint8;
  if (spec.shape.empty()) spec.shape = {1};
  if (spec.dtype) {
    const int64_t row_bytes = tensor.bytes / (tensor.values() / spec.shape.back());
    spec.shape.back() = row_bytes;
    if (spec.elements() != tensor.bytes) spec.shape = {tensor.bytes};
  }
  if (spec.role == TensorRole::kOther) return spec;
  if (spec.role == TensorRole::kRoutedExpert && spec.shape.size() > 2) {
    spec.stacked = true;
    spec.count = spec.shape.front();
    spec.shape.erase(spec.shape.begin());
  }
  if (in_block && !spec.dtype && spec.shape.size() == 2) spec.kind = TensorKind::kLinear;
  // Either axis gives a rank the same share, so take the one that divides best.
  const auto twos = [](int64_t extent) { return std::countr_zero(static_cast<uint64_t>(extent)); };
  const auto* axis = in_block ? std::ranges::max_element(spec.shape, {}, twos) : spec.shape.begin();
  if (!in_block || twos(*axis) >= 4) spec.shard_axis = static_cast<int>(axis - spec.shape.begin());
  return spec;
}

void AddStoredTensors(const Checkpoint& checkpoint, const CheckpointTally& tally,
                      Inventory& inventory) {
  inventory.distinct_blocks.resize(tally.blocks.size());
  absl::flat_hash_map<std::pair<int, std::string>, size_t> latest;
  for (size_t i = 0; i < tally.places.size(); ++i) {
    const int place = tally.places[i];
    if (place == CheckpointTally::kNotLoaded || checkpoint.tensors[i].bytes == 0) continue;
    TensorSpec spec = GuessSpec(checkpoint.tensors[i], place >= 0);
    std::vector<TensorSpec>& ends =
        spec.role == TensorRole::kHead ? inventory.after_blocks : inventory.before_blocks;
    std::vector<TensorSpec>& list =
        place >= 0 ? inventory.distinct_blocks[static_cast<size_t>(place)].tensors : ends;
    const auto [entry, added] = latest.try_emplace({place, spec.name}, list.size());
    if (!added && place >= 0 && list[entry->second].shape == spec.shape &&
        list[entry->second].dtype == spec.dtype && list[entry->second].role == spec.role) {
      list[entry->second].count += spec.count;
    } else {
      entry->second = list.size();
      list.push_back(std::move(spec));
    }
  }
  for (int i = 0; i < std::ssize(tally.blocks); ++i) inventory.schedule.push_back(i);
}

// Norms are never packed, so they show the width where no config does. 0 if there is none.
int64_t FirstNormWidth(const Inventory& inventory) {
  for (const TensorSpec& tensor : inventory.before_blocks) {
    if (tensor.shape.size() == 1 && Mentions(tensor.name, {"norm", "ln_f"}))
      return std::min(tensor.shape[0], kMaxDimension);
  }
  return 0;
}

absl::Status ReadEnds(const StandardKeys& keys, Inventory& inventory) {
  inventory.hidden_size = keys.Size({"hidden_size", "d_model", "n_embd", "dim"});
  inventory.vocab_size = keys.Size({"padded_vocab_size", "vocab_size"});
  if (inventory.hidden_size == 0) inventory.hidden_size = FirstNormWidth(inventory);
  for (const TensorSpec& table : inventory.before_blocks) {
    if (table.role != TensorRole::kEmbedding || table.shape.size() != 2) continue;
    if (inventory.after_blocks.empty() && !inventory.tied_head) inventory.tied_head = table;
    if (inventory.vocab_size == 0) inventory.vocab_size = std::min(table.shape[0], kMaxDimension);
  }
  if (inventory.hidden_size == 0 || inventory.vocab_size == 0) {
    return BadInput("its width or its vocabulary is not known");
  }
  const int64_t context = keys.Size(
      {"model_max_length", "max_position_embeddings", "max_seq_len", "seq_length", "n_positions"},
      kMaxDeclaredContext);
  // How a scaled rope moves the limit depends on the family.
  if (context > 0 && !keys["rope_scaling"]["factor"].present() &&
      !keys["rope_parameters"]["factor"].present()) {
    inventory.max_context = context;
  }
  return absl::OkStatus();
}

absl::StatusOr<AttentionGeometry> GuessAttention(const StandardKeys& keys,
                                                 const Inventory& inventory,
                                                 std::optional<int64_t> bytes_per_token) {
  const int64_t heads =
      keys.Size({"num_attention_heads", "n_head", "n_heads", "num_heads"}, kMostHeads);
  const int64_t kv_heads = keys.Size({"num_key_value_heads", "num_kv_heads", "n_kv_heads",
                                      "n_head_kv", "multi_query_group_num", "num_attention_groups"},
                                     kMostHeads);
  const int64_t latent = keys.Size({"kv_lora_rank"});
  AttentionGeometry attention = {.query_heads = heads, .kv_heads = kv_heads > 0 ? kv_heads : heads};
  if (latent > 0 || heads == 0 || keys["multi_query"].Bool().value_or(false))
    attention.kv_heads = 1;
  if (bytes_per_token) {
    // Without a count of heads, every usual TP size is let through.
    if (heads == 0) attention.query_heads = 16;
    const int64_t width =
        CeilDiv(*bytes_per_token, 2 * attention.kv_heads * inventory.num_blocks());
    attention.value_width = width / 2;
    attention.key_width = width - attention.value_width;
  } else if (heads == 0) {
    return BadInput(
        "no config gives its attention heads; give its cache with --kv-bytes-per-token");
  } else if (latent > 0) {
    attention.latent_width = latent;
    attention.rope_width = keys.Size({"qk_rope_head_dim"});
    attention.key_width = latent + attention.rope_width;
  } else {
    const int64_t width = keys.Size({"head_dim", "kv_channels", "attention_head_dim"});
    const int64_t values = keys.Size({"v_head_dim"});
    attention.key_width = width > 0 ? width : CeilDiv(inventory.hidden_size, heads);
    attention.value_width = values > 0 ? values : attention.key_width;
  }
  return attention;
}

FeedForwardGeometry GuessWidths(const StandardKeys& keys, const BlockInventory& block,
                                int64_t hidden_size) {
  int64_t dense = keys.Size({"intermediate_size", "ffn_hidden_size", "n_inner", "d_ff"});
  if (dense == 0) dense = 4 * hidden_size;
  const auto expert =
      std::ranges::find(block.tensors, TensorRole::kRoutedExpert, &TensorSpec::role);
  if (expert == block.tensors.end()) return {.dense_width = dense};
  const int64_t width = keys.Size({"moe_intermediate_size"});
  const int64_t experts = std::min(expert->count, kMaxExperts);
  const int64_t used = keys.Size({"num_experts_per_tok", "moe_top_k", "moe_topk"});
  return {.experts = experts,
          .experts_per_token = std::min<int64_t>(used > 0 ? used : 8, experts),
          .expert_width = width > 0 ? width : dense};
}

// A layer keeps every token unless the config lists it as sliding, which errs on the large side.
absl::Status GuessGeometry(const EstimateHints& hints, Inventory& inventory) {
  const StandardKeys keys(hints.config);
  if (keys["is_encoder_decoder"].Bool().value_or(false))
    return BadInput("it is an encoder-decoder");
  inventory.model_type = hints.config["model_type"].String().value_or("an unknown family");
  RETURN_IF_ERROR(ReadEnds(keys, inventory));
  ASSIGN_OR_RETURN(const AttentionGeometry attention,
                   GuessAttention(keys, inventory, hints.kv_bytes_per_token));
  const int64_t window = hints.kv_bytes_per_token ? 0 : keys.Size({"sliding_window"});
  for (size_t i = 0; i < inventory.distinct_blocks.size(); ++i) {
    BlockInventory& block = inventory.distinct_blocks[i];
    block.feed_forward = GuessWidths(keys, block, inventory.hidden_size);
    block.attention = attention;
    if (window > 0 && keys["layer_types"][i].String().value_or("") == "sliding_attention") {
      block.attention->span = AttentionSpan::kSliding;
      block.attention->window = window;
    }
  }
  const int64_t bytes = 2 * attention.kv_heads * (attention.key_width + attention.value_width) *
                        inventory.num_blocks();
  inventory.notes = {absl::StrCat(
      "This is an estimate, since no family describes the model. Its weights are the checkpoint's, "
      "and its cache is ",
      FormatBytes(bytes), " a token in 16 bits, ",
      hints.kv_bytes_per_token ? "as given"
                               : "by the config's standard keys; --kv-bytes-per-token sets another",
      ". Recurrent state and the work of towers are not counted.")};
  return absl::OkStatus();
}

absl::Status CopyGeometry(const Inventory& known, Inventory& inventory) {
  if (known.num_blocks() != inventory.num_blocks()) {
    return BadInput("the config has {}, but the checkpoint has {}",
                    FormatCount(known.num_blocks(), "block"), inventory.num_blocks());
  }
  Inventory stored = std::exchange(inventory, known);
  for (int i = 0; i < known.num_blocks(); ++i) {
    BlockInventory& block = stored.distinct_blocks[static_cast<size_t>(i)];
    block.tensors = std::exchange(block, known.block(i)).tensors;
  }
  inventory.distinct_blocks = std::move(stored.distinct_blocks);
  inventory.schedule = std::move(stored.schedule);
  inventory.before_blocks = std::move(stored.before_blocks);
  inventory.after_blocks = std::move(stored.after_blocks);
  // Their weights are among those before the blocks, but their activations still count.
  for (TowerInventory& tower : inventory.towers) tower.tensors.clear();
  inventory.notes.emplace_back(
      "This is an estimate, since the config does not give the stored layout. The weights are the "
      "checkpoint's, and an engine may repack them or not load them at all.");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Inventory> EstimateInventory(const Checkpoint& checkpoint,
                                            const EstimateHints& hints) {
  if (const int64_t given = hints.kv_bytes_per_token.value_or(1); given < 1 || given > kGiB) {
    return BadInput("--kv-bytes-per-token must be from 1 byte to 1 GiB, not {}", given);
  }
  ASSIGN_OR_RETURN(
      const CheckpointTally tally,
      TallyCheckpoint(checkpoint,
                      {.inventory = hints.known, .tied = hints.tied, .quantized = true}));
  if (tally.blocks.empty()) return BadInput("the checkpoint's tensors are not numbered by block");
  if (tally.stored_bytes > kMaxGpuBytes) {
    return BadInput("the weights are past a plan's limit of {}", FormatBytes(kMaxGpuBytes));
  }
  Inventory inventory;
  AddStoredTensors(checkpoint, tally, inventory);
  RETURN_IF_ERROR(hints.known != nullptr ? CopyGeometry(*hints.known, inventory)
                                         : GuessGeometry(hints, inventory));
  return inventory;
}

}  // namespace blockfit
