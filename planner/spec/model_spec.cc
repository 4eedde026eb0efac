#include "planner/spec/model_spec.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "planner/spec/config_section.h"
#include "planner/spec/family.h"
#include "planner/spec/layer_spec.h"
#include "planner/spec/positions.h"
#include "planner/spec/read_layer.h"
#include "planner/spec/read_stack.h"
#include "planner/spec/settings.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

constexpr Named<NormKind> kNormKinds[] = {{"weight", NormKind::kWeight},
                                          {"weight_and_bias", NormKind::kWeightAndBias},
                                          {"none", NormKind::kNothing}};

constexpr int64_t kDefaultLabels = 2;

std::optional<Dtype> ReadConfigDtype(const JsonNode& config, Settings& settings) {
  return ReadDtype(config[config["dtype"].present() ? "dtype" : "torch_dtype"], settings);
}

JsonNode Architecture(const JsonNode& config) { return config["architectures"][size_t{0}]; }

// The class that saved the model decides what sits on top of it.
HeadKind ReadHeadKind(const JsonNode& config, Settings& settings) {
  if (!Architecture(config).present()) return HeadKind::kVocabulary;
  const std::string_view name = settings.Take(Architecture(config).String());
  for (const std::string_view suffix : {"ForCausalLM", "LMHeadModel", "ForConditionalGeneration"}) {
    if (name.ends_with(suffix)) return HeadKind::kVocabulary;
  }
  if (name.ends_with("ForSequenceClassification")) return HeadKind::kLabels;
  if (!name.ends_with("Model") || absl::StrContains(name, "For") || name.ends_with("HeadsModel")) {
    settings.Fail(Architecture(config).Error(
        "blockfit models only language-model heads, sequence classifiers and bare models",
        absl::StatusCode::kUnimplemented));
  }
  return HeadKind::kNone;
}

HeadSpec ReadHead(const JsonNode& config, Settings& settings) {
  HeadSpec head = {.kind = ReadHeadKind(config, settings),
                   .tied = settings.Flag("tie_word_embeddings"),
                   .bias = settings.Flag("lm_head_bias")};
  if (head.kind == HeadKind::kLabels) {
    head.labels = config["id2label"].size() > 0
                      ? static_cast<int64_t>(config["id2label"].size())
                      : settings.Take(config["num_labels"].IntOr(kDefaultLabels, 1, kMaxDimension));
  }
  return head;
}

EmbeddingSpec ReadEmbedding(int64_t hidden, Settings& settings) {
  EmbeddingSpec embedding = {.width = settings.OptionalSize("embedding_size").value_or(hidden),
                             .extra_rows = settings.Count("extra_embedding_rows"),
                             .norm = settings.Flag("embedding_norm")};
  if (settings.Flag("learned_positions")) {
    embedding.learned_positions =
        settings.Size("max_position_embeddings") + settings.Count("extra_position_rows");
  }
  return embedding;
}

absl::StatusOr<ModelSpec> ReadTextModel(const ConfigSection& config, const Family& family) {
  Settings settings(config, family);
  const JsonNode& top = config.outer.present() ? config.outer : config.keys;
  const std::optional<Dtype> dtype = ReadConfigDtype(top, settings);
  ModelSpec model = {.dtype = dtype ? dtype : ReadConfigDtype(config.keys, settings),
                     .hidden_size = settings.Size("hidden_size"),
                     .vocab_size = settings.Size("vocab_size"),
                     .norm = settings.Choice("norm", kNormKinds),
                     .final_norm = settings.Flag("final_norm"),
                     .transposed_linears = settings.Flag("transposed_linears"),
                     .bidirectional = settings.Flag("bidirectional"),
                     .petals_counts_groups = !settings.Flag("petals_ignores_groups"),
                     .head = ReadHead(top, settings),
                     .hyper_connections = settings.OptionalSize("hc_mult").value_or(0),
                     .alternating_updates = settings.OptionalSize("altup_num_inputs").value_or(0),
                     .per_layer_width = settings.Count("hidden_size_per_layer_input"),
                     .max_context = ReadMaxContext(settings)};
  model.embedding = ReadEmbedding(model.hidden_size, settings);
  if (model.per_layer_width > 0) {
    model.per_layer_vocab_size = settings.Size("vocab_size_per_layer_input");
  }
  ReadNames(settings, model.names);
  if (model.head.kind == HeadKind::kNone) model.names.Set("model", "");
  ReadStack(config, family, settings, model);
  RETURN_IF_ERROR(settings.status());
  model.defaulted = std::move(settings.defaulted());
  return model;
}

// How many of the width and the depth a section gives.
int GivenDimensions(const JsonNode& section, const Family& family) {
  const Settings settings({section}, family);
  const auto given = [&](std::string_view name) {
    const JsonNode value = settings.Find(name);
    return value.present() && value.file() == section.file();
  };
  return (given("hidden_size") ? 1 : 0) + (given("num_hidden_layers") ? 1 : 0);
}

// A text family's dimensions are at the top level, unless a nested section has more of them.
absl::StatusOr<ModelSpec> ReadTextFamily(const JsonNode& config, const Family& family,
                                         const FamilyCatalog& families) {
  const JsonNode nested = FindTextSection(config);
  if (!nested.is_object()) return ReadTextModel({config}, family);
  const absl::StatusOr<Family> declared = families.Find(nested["model_type"]);
  const Family& inner =
      declared.ok() && !declared->Inherited("text").present() ? *declared : family;
  if (GivenDimensions(nested, inner) <= GivenDimensions(config, family)) {
    return ReadTextModel({config}, family);
  }
  ASSIGN_OR_RETURN(ModelSpec model, ReadTextModel({.keys = nested, .outer = config}, inner));
  model.notes.push_back(absl::StrCat("The dimensions are those under ", nested.Path(),
                                     ". Only that text model is counted."));
  return model;
}

// Where a multimodal config keeps its text model's keys. `text` is the family's "text" entry.
absl::StatusOr<JsonNode> FindTextConfig(const JsonNode& config, const JsonNode& text) {
  JsonNode nested = FindTextSection(config);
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

absl::StatusOr<ModelSpec> ReadMultimodal(const JsonNode& config, const Family& family,
                                         const FamilyCatalog& families) {
  const JsonNode text = family.Inherited("text");
  ASSIGN_OR_RETURN(const JsonNode text_config, FindTextConfig(config, text));
  ASSIGN_OR_RETURN(const bool any_family, text["any_family"].BoolOr(false));
  const JsonNode declared = FindTextSection(config)["model_type"];
  const JsonNode text_type = any_family && declared.present() ? declared : text["family"];
  ASSIGN_OR_RETURN(const Family text_family, families.Find(text_type));
  if (text_family.Inherited("text").present()) return text_type.Error("expected a text family");
  ASSIGN_OR_RETURN(ModelSpec model, ReadTextModel({text_config}, text_family));
  if (text_config.file() != config.file()) model.defaulted = {"text_config (all of it)"};

  Settings settings({config}, family);
  if (ReadHeadKind(config, settings) != HeadKind::kVocabulary) {
    settings.Fail(Architecture(config).Error("blockfit models only a multimodal generator's head",
                                             absl::StatusCode::kUnimplemented));
  }
  model.head = {.tied = settings.Flag("tie_word_embeddings") ||
                        (model.head.tied && settings.Flag("text_may_tie_head"))};
  if (const std::optional<Dtype> dtype = ReadConfigDtype(config, settings)) model.dtype = dtype;
  ReadNames(settings, model.names);
  RETURN_IF_ERROR(settings.status());
  return model;
}

}  // namespace

absl::StatusOr<ModelSpec> ReadModelSpec(const JsonNode& config, const Family& family,
                                        const FamilyCatalog& families) {
  ASSIGN_OR_RETURN(ModelSpec model, family.Inherited("text").present()
                                        ? ReadMultimodal(config, family, families)
                                        : ReadTextFamily(config, family, families));
  ASSIGN_OR_RETURN(model.model_type, config["model_type"].String());
  return model;
}

}  // namespace blockfit
