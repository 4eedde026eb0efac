#include "planner/spec/family_check.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "planner/inventory/traits.h"
#include "planner/recipe/first_error.h"
#include "planner/recipe/recipe.h"
#include "planner/spec/heads.h"
#include "planner/spec/layer_types.h"
#include "quant/base/embedded_file.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"

namespace blockfit {
namespace {

using recipe::Module;
using recipe::Recipe;
using recipe::RecipeKind;
using recipe::Section;

// clang-format off
// The settings that this folder reads. The parts in configs/parts read the others.
constexpr std::string_view kModelSettings[] = {
    "hidden_size", "vocab_size", "num_hidden_layers", "layer_types", "layer_types_set_depth",
    "bidirectional", "petals_ignores_groups", "per_layer_config", "tie_word_embeddings",
    "text_may_tie_head", "lm_head_bias", "max_position_embeddings", "model_max_length",
    "original_max_position_embeddings", "context_is_scaled", "rotary", "rope_parameters",
    "partial_rotary_factor", "rotary_dim", "local_rotary", "num_kv_shared_layers", "sliding_window",
    "use_sliding_window", "attention_chunk_size", "state_dtype", "num_nextn_predict_layers",
    "prediction_layout", "per_layer_keys", "layer_configs", "num_labels"};
// The local names that it binds.
constexpr std::string_view kFacts[] = {
    "width", "layers", "layer", "layer_type", "mlp_type", "indexer_type", "shares_kv", "labels",
    "predicts_tokens", "head_bias", "head_class", "index_in_type", "layers_of_type"};
// clang-format on

class FamilyChecker : public recipe::FirstError {
 public:
  explicit FamilyChecker(const recipe::Lineage& family) : last_(*family.recipes.back()) {
    for (const EmbeddedFile& file : BuiltInFiles(RecipeKind::kPart)) {
      const recipe::RecipePtr part = Take(FindBuiltIn(RecipeKind::kPart, file.name));
      if (part == nullptr) return;
      parts_.emplace(file.name, &part->own.parts[0].second);
      for (const auto& [name, place] : part->uses) read_.insert(name);
      bound_.insert(part->locals.begin(), part->locals.end());
    }
    for (const std::string_view local : bound_) read_.erase(local);
    read_.insert(std::begin(kModelSettings), std::end(kModelSettings));
    bound_.insert(read_.begin(), read_.end());
    for (const recipe::RecipePtr& ancestor : family.recipes) Learn(*ancestor);
    for (const auto* root : {"block", "before_blocks", "after_blocks", "prediction", "encoder"})
      Use(root, "");
    while (!pending_.empty()) {
      const auto [module, slot] = pending_.back();
      pending_.pop_back();
      Walk(*module, slot);
    }
  }

  void Check() {
    const JsonNode& root = last_.own.source;
    CheckKeys(root["text"], {"family", "any_family", "may_be_flat", "when_absent"});
    CheckKeys(root["traits"], {std::begin(kTraits), std::end(kTraits)});
    CheckLoader(root["loader"]);
    for (const auto& [ending, kind] : Members(root["heads"])) Choose(kind, "head", kHeadKinds);
    for (const Section* section : SectionsOf(last_)) CheckSection(*section);
    CheckKnown("setting", last_.definitions, read_);
    CheckKnown("setting", last_.uses, bound_);
    CheckKnown("setting", RuleOperands(last_), bound_);
  }

 private:
  static std::vector<const Section*> SectionsOf(const Recipe& file) {
    std::vector<const Section*> sections = {&file.own};
    for (const Section& option : file.cases) sections.push_back(&option);
    return sections;
  }

  // The settings that schedules read.
  recipe::Table<JsonNode> RuleOperands(const Recipe& file) {
    recipe::Table<JsonNode> operands;
    for (const Section* section : SectionsOf(file)) {
      for (const auto& [schedule, rules] : section->schedules) {
        for (const JsonNode& rule : Items(rules)) {
          for (const auto* key : {"if", "list", "at", "from", "below", "every", "offset"}) {
            if (rule[key].is_string()) operands.emplace_back(*rule[key].String(), rule[key]);
          }
        }
      }
    }
    return operands;
  }

  void Learn(const Recipe& file) {
    for (const auto& [name, place] : file.uses) read_.insert(name);
    for (const auto& [name, place] : RuleOperands(file)) read_.insert(name);
    for (const auto& [name, place] : file.definitions) bound_.insert(name);
    bound_.insert(file.locals.begin(), file.locals.end());
    for (const Section* section : SectionsOf(file)) {
      for (const auto& [name, module] : section->parts) parts_.emplace(name, &module);
      for (const auto& [name, module] : section->extensions) parts_.emplace(name, &module);
    }
  }

  void Use(std::string_view part, std::string_view slot) {
    used_parts_.insert(part);
    const auto [first, last] = parts_.equal_range(part);
    for (auto found = first; found != last; ++found) Visit(*found->second, slot);
  }

  void Visit(const Module& module, std::string_view slot) {
    if (std::ssize(visited_) > kMaxRecipeItems) return;
    if (visited_.emplace(&module, slot).second) pending_.emplace_back(&module, slot);
  }

  // Collects the slots that the module could fill, whatever the config says.
  void Walk(const Module& module, std::string_view slot) {
    if (module.kind != recipe::ModuleKind::kGroup) {
      if (module.kind == recipe::ModuleKind::kRequire) return;
      for (const std::string_view leaf : module.names) {
        slots_.insert(absl::StrCat(slot, slot.empty() ? "" : ".", leaf));
      }
      return;
    }
    for (const std::string_view inner : module.names.empty() ? recipe::Names{slot} : module.names) {
      slots_.emplace(inner);
      for (const Module& member : module.modules) Visit(member, inner);
      if (module.part.empty()) continue;
      Use(module.part, inner);
      // An extension runs inside the group that it extends.
      const auto [first, last] = parts_.equal_range(module.part);
      for (auto part = first; part != last; ++part) {
        for (const std::string_view name : part->second->names) Use(module.part, name);
      }
    }
  }

  void CheckKeys(const JsonNode& object, const recipe::Names& known) {
    if (ok() && object.present()) Fail(object.CheckKeys(known));
  }

  void CheckKnown(std::string_view what, const recipe::Table<JsonNode>& names, const auto& known) {
    for (const auto& [name, place] : names) {
      if (!ok() || known.contains(name)) continue;
      Fail(place.Locate(UnknownNameError(what, name, recipe::Names(known.begin(), known.end()))));
    }
  }

  // Conditions compare text, so an alias or another spelling would never hold.
  void CheckLabel(const JsonNode& label, const recipe::Names& known) {
    if (!label.present()) return;
    CheckKnown("layer type", {{Take(label.String()), label}}, std::set(known.begin(), known.end()));
  }

  void CheckSection(const Section& section) {
    const JsonNode& source = section.source;
    CheckLabel(source["when"]["layer_type"], NamesIn(kLayerTypes));
    CheckLabel(source["when"]["mlp_type"], NamesIn(kMlpTypes));
    CheckKeys(source["names"], {slots_.begin(), slots_.end()});
    CheckKnown("part", Members(source["parts"]), used_parts_);
    CheckKnown("part", Members(source["extend"]), used_parts_);
    CheckKeys(source["schedule"], {"layer", "mlp", "indexer"});
    for (const auto& [schedule, rules] : section.schedules) {
      for (const JsonNode& rule : Items(rules)) {
        if (rule["list"].present()) {
          CheckKeys(rule, {"if", "list", "labels", "may_be_longer", "repeats"});
        } else if (rule["at"].present()) {
          CheckKeys(rule, {"if", "type", "at", "first_index"});
        } else {
          CheckKeys(rule, {"if", "type", "from", "below", "every", "offset", "list", "at"});
        }
      }
    }
  }

  void CheckLoader(const JsonNode& loader) {
    if (loader.Serialize() == "false") return;
    CheckKeys(loader,
              {"rename", "auto_class", "cannot_quantize", "cannot_offload", "cannot_rebuild"});
    // The name goes into Python that blockfit prints.
    if (!std::ranges::all_of(Take(loader["auto_class"].StringOr("")), absl::ascii_isalnum)) {
      Fail(loader["auto_class"].Error("expected the name of a class"));
    }
    for (const JsonNode& pair : Items(loader["rename"])) {
      if (ok() && pair.size() != 2) Fail(pair.Error("expected [from, to]"));
    }
  }

  const Recipe& last_;
  std::set<std::string_view> read_;
  std::set<std::string_view> bound_ = {std::begin(kFacts), std::end(kFacts)};
  std::multimap<std::string_view, const Module*> parts_;
  std::set<std::string_view> used_parts_;
  std::set<std::string> slots_ = {"model.layers", "mtp.layers"};
  std::set<std::pair<const Module*, std::string_view>> visited_;
  std::vector<std::pair<const Module*, std::string_view>> pending_;
};

}  // namespace

absl::Status CheckFamily(const recipe::Lineage& family) {
  FamilyChecker checker(family);
  checker.Check();
  return checker.status();
}

}  // namespace blockfit
