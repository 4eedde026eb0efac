#include "planner/inventory/build_inventory.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "planner/inventory/inventory.h"
#include "planner/inventory/parts.h"
#include "planner/inventory/tensor_writer.h"
#include "planner/spec/family.h"
#include "planner/spec/layer_spec.h"
#include "planner/spec/model_spec.h"
#include "planner/towers/towers.h"
#include "quant/base/checked.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

BlockInventory BuildBlock(const ModelSpec& model, const LayerSpec& layer) {
  BlockInventory block;
  const TensorWriter out =
      TensorWriter(block.tensors, layer.names).Transposed(model.transposed_linears);
  if (layer.attention) {
    block.attention = AddAttention(*layer.attention, model.hidden_size, out);
    block.attention->span = layer.span;
    block.attention->window = layer.window;
  }
  if (layer.recurrent) {
    block.recurrent = AddRecurrent(*layer.recurrent, model.hidden_size, out);
    block.recurrent->state_dtype = layer.state_dtype;
  }
  block.feed_forward = AddFeedForward(layer, model.hidden_size, out);
  for (const std::string& norm : layer.norms) out.Norm(norm, {model.hidden_size}, model.norm);
  AddResidualToBlock(model, out);
  block.tensors.insert(block.tensors.end(), layer.listed_tensors.begin(),
                       layer.listed_tensors.end());
  return block;
}

void AddHead(const ModelSpec& model, Inventory& inventory) {
  const HeadSpec& head = model.head;
  std::vector<TensorSpec>& tensors = inventory.after_blocks;
  const TensorWriter out(tensors, model.names);
  if (head.kind == HeadKind::kLabels) {
    out.As(TensorRole::kHead).Linear("score", head.labels, model.embedding.width, kReplicated);
  }
  if (head.kind != HeadKind::kVocabulary) return;
  const auto weight = std::ssize(tensors);
  out.As(TensorRole::kHead)
      .Linear("lm_head", model.vocab_size, model.embedding.width, kByOutput, head.bias);
  if (head.tied) {
    inventory.tied_head = std::move(*(tensors.begin() + weight));
    tensors.erase(tensors.begin() + weight);
  }
}

void AddEnds(const ModelSpec& model, Inventory& inventory) {
  const int64_t hidden = model.hidden_size;
  const EmbeddingSpec& embedding = model.embedding;
  const TensorWriter before =
      TensorWriter(inventory.before_blocks, model.names).Module("model", TensorRole::kOther);
  const TensorWriter after =
      TensorWriter(inventory.after_blocks, model.names).Module("model", TensorRole::kOther);
  inventory.block_prefix = before.Name("layers") + ".";

  before.As(TensorRole::kEmbedding)
      .Embedding("embed_tokens", model.vocab_size + embedding.extra_rows, embedding.width,
                 kByOutput);
  if (embedding.learned_positions > 0) {
    before.As(TensorRole::kPositionEmbedding)
        .Embedding("embed_positions", embedding.learned_positions, hidden, kReplicated);
  }
  if (embedding.norm) before.Norm("embedding_norm", {hidden}, model.norm);
  AddResidualToEnds(model, before, after);
  if (model.final_norm) after.Norm("norm", {hidden}, model.norm);
  if (embedding.width != hidden) {
    before.Linear("project_in", hidden, embedding.width, kReplicated);
    after.Linear("project_out", embedding.width, hidden, kReplicated);
  }
  AddHead(model, inventory);
}

// A prediction layer norms the last state and the next token's embedding, and projects the pair.
PredictionLayers BuildPredictionLayers(const ModelSpec& model, const Inventory& inventory) {
  PredictionLayers layers = {.count = model.prediction.count};
  if (!model.prediction.layer) return layers;
  layers.block = BuildBlock(model, *model.prediction.layer);
  const bool appended = model.prediction.layout == PredictionLayout::kAppended;
  const TensorWriter out =
      TensorWriter(appended ? layers.block.tensors : layers.shared, model.names)
          .Module("mtp", TensorRole::kOther);
  out.Norm("enorm", {model.hidden_size});
  out.Norm("hnorm", {model.hidden_size});
  out.Linear("eh_proj", model.hidden_size, 2 * model.hidden_size, kReplicated);
  out.Norm("norm", {model.hidden_size});
  layers.prefix = appended ? inventory.block_prefix : out.Name("layers") + ".";
  layers.first_index = appended ? inventory.num_blocks() : 0;
  return layers;
}

int64_t PetalsAttentionGroups(const ModelSpec& model, const Inventory& inventory) {
  for (const BlockInventory& block : inventory.distinct_blocks) {
    if (block.attention && model.petals_counts_groups) {
      return block.attention->query_heads / block.attention->kv_heads;
    }
  }
  return 1;
}

Checked CountElements(const std::vector<TensorSpec>& tensors) {
  Checked total;
  for (const TensorSpec& tensor : tensors) {
    Checked elements = tensor.count;
    for (const int64_t extent : tensor.shape) elements *= extent;
    total += elements;
  }
  return total;
}

// With its recurrent state, the one part of a cache that no weight is as large as.
Checked CountElements(const BlockInventory& block) {
  const RecurrentGeometry state = block.recurrent.value_or(RecurrentGeometry());
  return CountElements(block.tensors) + Checked(state.heads) * state.head_width * state.state_width;
}

// Whether sums over the inventory are safe in 64 bits, in bytes as well as in elements.
bool IsCountable(const Inventory& inventory) {
  const PredictionLayers& prediction = inventory.prediction_layers;
  Checked total = CountElements(inventory.before_blocks) + CountElements(inventory.after_blocks) +
                  CountElements(prediction.block) * prediction.count +
                  CountElements(prediction.shared);
  for (const TowerInventory& tower : inventory.towers) total += CountElements(tower.tensors);
  std::vector<Checked> blocks;
  blocks.reserve(inventory.distinct_blocks.size());
  for (const BlockInventory& block : inventory.distinct_blocks)
    blocks.push_back(CountElements(block));
  for (const int index : inventory.schedule) total += blocks[static_cast<size_t>(index)];
  return total.ValueOr(kMaxLayoutElements) < kMaxLayoutElements;
}

}  // namespace

absl::StatusOr<Inventory> BuildInventory(const JsonNode& config, const FamilyCatalog& families) {
  if (!config.is_object()) return config.Error("a model's config is a JSON object");
  ASSIGN_OR_RETURN(const Family family, families.Find(config["model_type"]));
  ASSIGN_OR_RETURN(ModelSpec model, ReadModelSpec(config, family, families));
  Inventory inventory = {.model_type = model.model_type,
                         .dtype = model.dtype,
                         .hidden_size = model.hidden_size,
                         .vocab_size = model.vocab_size,
                         .max_context = model.max_context,
                         .rotary_tables = model.rotary_tables,
                         .encoder_only = model.bidirectional,
                         .schedule = model.schedule};
  for (const LayerSpec& layer : model.distinct_layers) {
    inventory.distinct_blocks.push_back(BuildBlock(model, layer));
  }
  RETURN_IF_ERROR(family.ReadTraits(inventory));
  AddEnds(model, inventory);
  inventory.prediction_layers = BuildPredictionLayers(model, inventory);
  inventory.petals_attention_groups = PetalsAttentionGroups(model, inventory);
  ASSIGN_OR_RETURN(inventory.towers, BuildTowers(family.Inherited("towers"), config,
                                                 model.hidden_size, model.defaulted));
  inventory.notes = std::move(model.notes);
  if (!model.defaulted.empty()) {
    inventory.notes.push_back(absl::StrCat("The config leaves these to the defaults of ",
                                           inventory.model_type, ": ",
                                           absl::StrJoin(model.defaulted, ", "), "."));
  }
  if (!IsCountable(inventory)) {
    return (model.largest_size.present() ? model.largest_size : config)
        .Error("the model's size overflows the limit of 2^56 elements");
  }
  return inventory;
}

}  // namespace blockfit
