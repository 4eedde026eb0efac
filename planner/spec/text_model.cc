#include "planner/spec/text_model.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "planner/inventory/inventory.h"
#include "planner/recipe/config_section.h"
#include "planner/recipe/recipe.h"
#include "planner/recipe/scope.h"
#include "planner/recipe/write_part.h"
#include "planner/spec/blocks.h"
#include "planner/spec/family.h"
#include "planner/spec/heads.h"
#include "planner/spec/positions.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

using recipe::Reading;
using recipe::Scope;

constexpr int64_t kDefaultLabels = 2;

// Where the text model's keys are, and the family that reads them.
struct TextSource {
  recipe::ConfigSection config;
  Family family;
};

// What follows the last norm. A bare model has neither kind of head.
struct Head {
  bool predicts_tokens = false;
  int64_t labels = 0;
  bool tied = false;
  bool bias = false;
};

// How many of the width and the depth a section gives.
int GivenDimensions(const JsonNode& section, const Family& family) {
  Reading scratch;
  const Scope scope({.keys = section, .top = section}, family, scratch);
  const auto given = [&](std::string_view name) {
    const JsonNode value = scope.Find(name);
    return value.present() && value.file() == section.file();
  };
  return (given("hidden_size") ? 1 : 0) + (given("num_hidden_layers") ? 1 : 0);
}

// A text family's dimensions are at the top level, unless a nested section has more of them.
TextSource SourceOfTextFamily(const JsonNode& config, const Family& family,
                              const FamilyCatalog& families) {
  if (const JsonNode nested = recipe::FindTextSection(config); nested.is_object()) {
    const absl::StatusOr<Family> declared = families.Find(nested["model_type"]);
    const Family& inner = declared.ok() && !declared->is_multimodal() ? *declared : family;
    if (GivenDimensions(nested, inner) > GivenDimensions(config, family)) {
      return {{.keys = nested, .top = config, .inherits = true}, inner};
    }
  }
  return {{.keys = config, .top = config}, family};
}

// `text` is a multimodal family's entry of that name.
absl::StatusOr<JsonNode> FindTextKeys(const JsonNode& config, const JsonNode& text) {
  JsonNode nested = recipe::FindTextSection(config);
  if (nested.is_object()) return nested;
  if (nested.present()) return nested.Error("expected an object");
  ASSIGN_OR_RETURN(const bool may_be_flat, text["may_be_flat"].BoolOr(false));
  if (may_be_flat) return config;
  // transformers would ignore these dimensions and build its default model.
  if (config["num_hidden_layers"].present()) {
    return nested.Error("the text model's keys are at the top level, where this family has none");
  }
  return text["when_absent"].present() ? text["when_absent"] : nested;
}

absl::StatusOr<TextSource> FindTextSource(const JsonNode& config, const Family& family,
                                          const FamilyCatalog& families) {
  if (!family.is_multimodal()) return SourceOfTextFamily(config, family, families);
  const JsonNode text = family.Inherited("text");
  ASSIGN_OR_RETURN(const JsonNode keys, FindTextKeys(config, text));
  ASSIGN_OR_RETURN(const bool any_family, text["any_family"].BoolOr(false));
  const JsonNode declared = recipe::FindTextSection(config)["model_type"];
  const JsonNode type = any_family && declared.present() ? declared : text["family"];
  ASSIGN_OR_RETURN(Family inner, families.Find(type));
  if (inner.is_multimodal()) return type.Error("expected a text family");
  return TextSource{{.keys = keys, .top = config}, std::move(inner)};
}

std::optional<Dtype> ReadConfigDtype(const JsonNode& config, Reading& reading) {
  return ReadDtype(config[config["dtype"].present() ? "dtype" : "torch_dtype"], reading);
}

Head ReadHead(HeadKind kind, const JsonNode& config, Scope& scope) {
  Head head = {.predicts_tokens = kind == HeadKind::kTokens,
               .tied = scope.Holds("tie_word_embeddings"),
               .bias = scope.Holds("lm_head_bias")};
  if (kind == HeadKind::kLabels) {
    const auto named = static_cast<int64_t>(config["id2label"].size());
    head.labels = named > 0 ? named : scope.OptionalSize("num_labels").value_or(kDefaultLabels);
  }
  return head;
}

// A multimodal family has its own head, and its own names for what is outside the blocks.
Head WrapTextModel(const JsonNode& config, const Family& family, const HeadClass& head_class,
                   const Head& inner, Scope& text) {
  Scope outer({.keys = config, .top = config}, family, text.reading(), {head_class.AsLocal()});
  const Head head = ReadHead(head_class.kind, config, outer);
  if (!head.predicts_tokens) {
    text.reading().Fail(config["architectures"][size_t{0}].Error(
        "blockfit models only a multimodal generator's head", absl::StatusCode::kUnimplemented));
  }
  for (const recipe::Section* section : outer.sections()) {
    for (const auto& [slot, name] : section->names) text.Rename(slot, name);
  }
  return {.predicts_tokens = true,
          .tied = head.tied || (inner.tied && outer.Holds("text_may_tie_head"))};
}

std::vector<TensorSpec> TensorsOf(std::string_view part, Scope& scope) {
  BlockInventory written;
  WritePart(part, scope, written);
  return std::move(written.tensors);
}

// "model.layers.", in the family's own names.
std::string LayersPrefix(std::string_view module, const Scope& scope) {
  const std::string_view name = scope.NameOf(module, module);
  return absl::StrCat(name, name.empty() ? "" : ".",
                      scope.NameOf(absl::StrCat(module, ".layers"), "layers"), ".");
}

void AddEnds(const Head& head, Scope& model, Inventory& inventory) {
  model.locals().insert(model.locals().end(), {{"predicts_tokens", head.predicts_tokens ? 1 : 0},
                                               {"labels", head.labels},
                                               {"head_bias", head.bias ? 1 : 0}});
  inventory.block_prefix = LayersPrefix("model", model);
  inventory.before_blocks = TensorsOf("before_blocks", model);
  std::vector<TensorSpec>& after = inventory.after_blocks = TensorsOf("after_blocks", model);
  const auto weight = std::ranges::find_if(after, [](const TensorSpec& tensor) {
    return tensor.role == TensorRole::kHead && tensor.kind == TensorKind::kLinear;
  });
  if (!head.predicts_tokens || !head.tied || weight == after.end()) return;
  inventory.tied_head = std::move(*weight);
  after.erase(weight);
}

// The encoder of an encoder-decoder shares the decoder's settings, so it is a part of its family.
void AddEncoder(Scope& model, Inventory& inventory) {
  std::vector<TensorSpec> tensors = TensorsOf("encoder", model);
  if (tensors.empty()) return;
  inventory.towers.push_back({.kind = TowerKind::kText,
                              .tensors = std::move(tensors),
                              .hidden_size = inventory.hidden_size,
                              .heads = model.OptionalSize("num_attention_heads").value_or(1)});
}

// Appended layers are numbered on from the last block, and each has its own input projection.
// Separate ones share one, under a module of their own.
void PlacePredictionLayers(Scope& model, Inventory& inventory) {
  PredictionLayers& layers = inventory.prediction_layers;
  if (layers.block.tensors.empty()) return;
  if (model.Text("prediction_layout") == "appended") {
    WritePart("prediction", model, layers.block);
    layers.prefix = inventory.block_prefix;
    layers.first_index = inventory.num_blocks();
  } else {
    layers.shared = TensorsOf("prediction", model);
    layers.prefix = LayersPrefix("mtp", model);
  }
}

int64_t PetalsAttentionGroups(const Inventory& inventory) {
  for (const BlockInventory& block : inventory.distinct_blocks) {
    if (block.attention) return block.attention->query_heads / block.attention->kv_heads;
  }
  return 1;
}

}  // namespace

void AddTextModel(const JsonNode& config, const Family& family, const FamilyCatalog& families,
                  Reading& reading, Inventory& inventory) {
  const TextSource source = reading.Take(FindTextSource(config, family, families));
  if (!reading.ok()) return;
  const JsonNode& keys = source.config.keys;
  const HeadClass head_class =
      ReadHeadClass(config, family.is_multimodal() ? family : source.family, reading);
  Scope model(source.config, source.family, reading, {head_class.AsLocal()});
  inventory.dtype = ReadConfigDtype(keys, reading);
  if (const std::optional<Dtype> at_top = ReadConfigDtype(config, reading))
    inventory.dtype = at_top;
  inventory.hidden_size = model.Size("hidden_size");
  inventory.vocab_size = model.Size("vocab_size");
  inventory.encoder_only = model.Holds("bidirectional");
  Head head = ReadHead(head_class.kind, config, model);
  if (head_class.kind == HeadKind::kBare) model.Rename("model", "");
  inventory.max_context = ReadMaxContext(model);

  model.locals().push_back({"width", inventory.hidden_size});
  AddBlocks(source.family, model, inventory);
  if (family.is_multimodal()) head = WrapTextModel(config, family, head_class, head, model);
  AddEnds(head, model, inventory);
  AddEncoder(model, inventory);
  PlacePredictionLayers(model, inventory);
  if (!reading.ok()) return;
  if (!model.Holds("petals_ignores_groups")) {
    inventory.petals_attention_groups = PetalsAttentionGroups(inventory);
  }
  for (const recipe::Section* section : model.sections()) {
    const JsonNode caveat = section->source["caveat"];
    if (caveat.present()) inventory.notes.push_back(Printable(reading.Take(caveat.String())));
  }
  if (source.config.inherits) {
    inventory.notes.push_back(absl::StrCat("The dimensions are those under ", keys.Path(),
                                           ". Only that text model is counted."));
  }
  if (keys.file() != config.file()) {
    reading.assumptions = {{.key = config["text_config"], .assumed = "all of it"}};
  }
}

}  // namespace blockfit
