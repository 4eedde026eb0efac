#include "planner/recipe/recipe.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <optional>
#include <ranges>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "planner/inventory/inventory.h"
#include "planner/inventory/tensor_vocabulary.h"
#include "planner/recipe/first_error.h"
#include "planner/recipe/formula.h"
#include "planner/recipe/geometry.h"
#include "planner/recipe/scope.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"

namespace blockfit::recipe {
namespace {

using Keys = std::initializer_list<std::string_view>;

// The keys that each kind of object may have.
constexpr Keys kSectionKeys = {"note", "defaults", "keys", "fixed", "sizes"};
constexpr Keys kLayerKeys = {"choices", "nullable", "per_layer", "schedule", "norms",
                             "tensors", "names",    "parts",     "extend",   "caveat"};
constexpr Keys kFamilyKeys = {"version", "model_type", "parent", "cases", "text",
                              "towers",  "traits",     "loader", "heads"};
constexpr Keys kTowerKeys = {"version", "about",     "parent",   "parents",     "cases",
                             "kind",    "optional",  "requires", "when_absent", "prefix",
                             "encoder", "projector", "section"};
constexpr Keys kModuleKeys = {"note", "let", "role"};
constexpr Keys kModuleOptions = {"if", "copies", "transposed"};

// The first of these keys that a module has says what it is.
struct ModuleSyntax {
  std::string_view key;
  ModuleKind kind;
  Keys options;  // Its formulas.
  Keys others;
};

constexpr ModuleSyntax kModuleSyntaxes[] = {
    {"modules", ModuleKind::kGroup, {"repeat", "index"}, {"in", "each"}},
    {"use", ModuleKind::kGroup, {"repeat", "index"}, {"in", "each"}},
    {"linear", ModuleKind::kTensor, {"bias", "groups", "grouped"}, {"shape", "split"}},
    {"stacked", ModuleKind::kTensor, {"bias"}, {"shape", "split", "fused"}},
    {"norm", ModuleKind::kTensor, {"bias", "groups", "grouped"}, {"shape", "split"}},
    {"weight", ModuleKind::kTensor, {"bias", "groups", "grouped"}, {"shape", "split"}},
    {"parameter", ModuleKind::kTensor, {"bias", "groups", "grouped"}, {"shape", "split"}},
    {"buffer", ModuleKind::kTensor, {"bias"}, {"shape", "split", "dtype"}},
    {"attention", ModuleKind::kAttention, {"inner", "kv", "bias", "output_bias"}, {}},
    {"mlp", ModuleKind::kMlp, {"inputs", "inner", "outputs", "bias"}, {}},
    {"drop", ModuleKind::kDrop, {}, {}},
    {"require", ModuleKind::kRequire, {"require"}, {"blame", "else"}},
    {"cache", ModuleKind::kCache, {"shared", "plain_indexer"}, {}},
    {"cross_cache", ModuleKind::kCrossCache, {}, {}},
    {"state", ModuleKind::kState, {}, {"kind"}},
    {"widths", ModuleKind::kWidths, {}, {}},
};

constexpr Named<int> kAxes[] = {{"outputs", 0}, {"inputs", 1}};

Names Join(std::initializer_list<Keys> lists) {
  Names keys;
  keys.reserve(32);
  for (const Keys list : lists) keys.insert(keys.end(), list);
  return keys;
}

class RecipeReader : public FirstError {
 public:
  explicit RecipeReader(Recipe& recipe) : recipe_(recipe) {}

  void Read(RecipeKind kind, const JsonNode& source) {
    if (kind == RecipeKind::kPart) {
      recipe_.own.parts.emplace_back("", ReadPart(source));
      return;
    }
    const bool family = kind == RecipeKind::kFamily;
    const Keys layer_keys = family ? kLayerKeys : Keys();
    Fail(source.CheckKeys(Join({kSectionKeys, layer_keys, family ? kFamilyKeys : kTowerKeys})));
    recipe_.own = ReadSection(source);
    for (const JsonNode& option : Items(Bounded(source["cases"]))) {
      Fail(option.CheckKeys(Join({kSectionKeys, layer_keys, {"when", "refuse"}})));
      Fail(option["when"].Members().status());
      recipe_.cases.push_back(ReadSection(option));
    }
  }

 private:
  // The list or table, if it is not too long.
  JsonNode Bounded(const JsonNode& node) {
    if (!ok()) return {};
    if (std::cmp_less_equal(node.size(), kMaxFamilyItems)) return node;
    Fail(node.Error(absl::StrCat("the limit is ", kMaxFamilyItems, " items")));
    return {};
  }

  // Reads each member of an object with `read`, a method.
  template <typename T>
  Table<T> ReadTable(const JsonNode& object, T (RecipeReader::*read)(const JsonNode&)) {
    Table<T> table;
    for (const auto& [key, value] : Members(Bounded(object))) {
      table.emplace_back(key, (this->*read)(value));
    }
    return table;
  }

  std::string_view ReadName(const JsonNode& name) { return Take(name.String()); }

  // One name, or a list of them.
  Names ReadNames(const JsonNode& names) {
    if (names.is_string()) return {ReadName(names)};
    Names list;
    for (const JsonNode& name : Items(Bounded(names))) list.push_back(ReadName(name));
    return list;
  }

  Names ReadList(const JsonNode& list) {
    if (list.size() == 0) Fail(list.Error("expected a list of names"));
    return ReadNames(list);
  }

  // Bounds the memory that a file's modules and formulas take.
  void Count(const JsonNode& place) {
    if (++items_ != kMaxRecipeItems) return;
    Fail(place.Error(
        absl::StrCat("a file may have at most ", kMaxRecipeItems, " modules and terms")));
  }

  void NoteUses(const Term& term, const JsonNode& place) {
    Count(place);
    if (!term.text.empty() && term.op != Operator::kText)
      recipe_.uses.emplace_back(term.text, place);
    for (const Term& operand : term.operands) NoteUses(operand, place);
  }

  Formula ReadFormula(const JsonNode& source) {
    if (!ok()) return {};
    Formula formula = Take(ParseFormula(source));
    NoteUses(formula.term, source);
    return formula;
  }

  Section ReadSection(const JsonNode& source) {
    Section section = {.source = source,
                       .when = Members(Bounded(source["when"])),
                       .defaults = Members(Bounded(source["defaults"])),
                       .when_absent = Members(Bounded(source["when_absent"])),
                       .fixed = Members(Bounded(source["fixed"])),
                       .keys = ReadTable(source["keys"], &RecipeReader::ReadList),
                       .choices = ReadTable(source["choices"], &RecipeReader::ReadList),
                       .nullable = ReadNames(source["nullable"]),
                       .sizes = ReadTable(source["sizes"], &RecipeReader::ReadFormula),
                       .per_layer = ReadTable(source["per_layer"], &RecipeReader::ReadFormula),
                       .schedules = ReadTable(source["schedule"], &RecipeReader::Bounded),
                       .names = ReadTable(source["names"], &RecipeReader::ReadName),
                       .parts = ReadTable(source["parts"], &RecipeReader::ReadPart),
                       .extensions = ReadTable(source["extend"], &RecipeReader::ReadPart)};
    for (const std::string_view table : {"defaults", "fixed", "keys", "sizes", "per_layer"}) {
      std::ranges::copy(Members(source[table]), std::back_inserter(recipe_.definitions));
    }
    std::ranges::copy(section.when, std::back_inserter(recipe_.uses));
    ReadShorthands(source, section);
    return section;
  }

  // Four keys stand for a replacement or an extension of one part.
  void ReadShorthands(const JsonNode& source, Section& section) {
    if (const JsonNode list = source["encoder"]; list.present()) {
      section.extensions.emplace_back("encoder", ReadPart(list));
    }
    if (const JsonNode list = source["projector"]; list.present()) {
      section.parts.emplace_back("projector", ReadPart(list));
    }
    if (const JsonNode list = source["norms"]; list.present()) {
      Module norms = {.kind = ModuleKind::kTensor,
                      .source = list,
                      .names = ReadNames(list),
                      .options = {{"bias", Take(ParseFormula(list, "norm == 'weight_and_bias'"))}},
                      .role = TensorRole::kNorm,
                      .tensor = {.name = ".weight"}};
      section.parts.emplace_back("norms", Module{.source = list, .modules = {std::move(norms)}});
    }
    if (const JsonNode table = source["tensors"]; table.present()) {
      Module group = {.source = table, .options = {{"transposed", {}}}};
      for (const auto& [name, entry] : Members(Bounded(table))) {
        group.modules.push_back({.kind = ModuleKind::kDrop, .source = entry, .names = {name}});
        if (entry.present()) group.modules.push_back(ReadListedTensor(name, entry));
      }
      section.extensions.emplace_back("block", std::move(group));
    }
  }

  // An item of "tensors" has a complete name, and a shape of numbers and settings.
  Module ReadListedTensor(std::string_view name, const JsonNode& entry) {
    Fail(entry.CheckKeys({"shape", "role", "kind", "dtype"}));
    Module module = {.kind = ModuleKind::kTensor, .source = entry, .names = {name}};
    if (entry["role"].present()) module.role = Choose(entry["role"], "role", kTensorRoles);
    if (entry["kind"].present()) module.tensor.kind = Choose(entry["kind"], "kind", kTensorKinds);
    module.shape.emplace();
    for (const JsonNode& extent : Take(Bounded(entry["shape"]).Items())) {
      const Term term = extent.is_string()
                            ? Term{.op = Operator::kSetting, .text = ReadName(extent)}
                            : Term{.number = Take(extent.Int(1, kMaxDimension))};
      NoteUses(term, extent);
      module.shape->push_back({.source = extent, .term = term});
    }
    ReadStorage(module);
    return module;
  }

  // A group, or just the list of its modules.
  Module ReadPart(const JsonNode& source) {
    Module part = source.is_array() ? Module{.source = source} : ReadModule(source);
    if (source.is_array()) ReadModules(source, part);
    if (part.kind != ModuleKind::kGroup) Fail(source.Error("expected a list of modules"));
    return part;
  }

  void ReadModules(const JsonNode& list, Module& group) {
    for (const JsonNode& item : Items(list)) {
      if (ok()) group.modules.push_back(ReadModule(item));
    }
  }

  Module ReadModule(const JsonNode& source) {
    Count(source);
    const Table<JsonNode> members = Take(source.Members());
    const ModuleSyntax* syntax = std::ranges::find_first_of(
        kModuleSyntaxes, members, {}, &ModuleSyntax::key, &Table<JsonNode>::value_type::first);
    if (syntax == std::end(kModuleSyntaxes)) {
      Fail(source.Error("expected a module, such as linear, norm, weight, parameter or use"));
      return {};
    }
    Fail(source.CheckKeys(
        Join({{syntax->key}, syntax->options, syntax->others, kModuleKeys, kModuleOptions})));
    Module module = {.kind = syntax->kind,
                     .source = source,
                     .locals = ReadTable(source["let"], &RecipeReader::ReadFormula)};
    for (const auto& [name, formula] : module.locals) recipe_.locals.push_back(name);
    const Names options = Join({syntax->options, kModuleOptions});
    for (const auto& [key, value] : members) {
      if (!value.present() || std::ranges::find(options, key) == options.end()) continue;
      module.options.emplace_back(key, ReadFormula(value));
    }
    ReadSubject(syntax->key, module);
    if (source["role"].present()) module.role = Choose(source["role"], "role", kTensorRoles);
    return module;
  }

  // Reads the value of the key that says what the module is.
  void ReadSubject(std::string_view key, Module& module) {
    const JsonNode subject = module.source[key];
    switch (module.kind) {
      case ModuleKind::kGroup:
        module.names = ReadNames(module.source["in"]);
        if (key == "use") module.part = ReadName(subject);
        if (key == "modules") ReadModules(subject, module);
        if (const JsonNode counter = module.source["each"]; counter.present()) {
          module.counter = recipe_.locals.emplace_back(ReadName(counter));
          if (module.Option("repeat") == nullptr) Fail(counter.Error("this needs \"repeat\""));
        }
        break;
      case ModuleKind::kTensor:
        ReadTensor(key, module);
        break;
      case ModuleKind::kAttention:
        module.role = TensorRole::kAttention;
        module.names = ReadNames(subject);
        if (module.names.size() == 2 || module.names.size() == 4) break;
        Fail(subject.Error("expected [qkv, output] or [query, key, value, output]"));
        break;
      case ModuleKind::kMlp:
        module.role = TensorRole::kMlp;
        module.names = ReadNames(subject);
        if (module.names.size() == 2 || module.names.size() == 3) break;
        Fail(subject.Error("expected [up, down] or [gate, up, down]"));
        break;
      case ModuleKind::kDrop:
        module.names = ReadNames(subject);
        break;
      case ModuleKind::kRequire:
        if (!subject.present()) Fail(subject.Error("expected a condition"));
        module.names = {ReadName(module.source["blame"]), ReadName(module.source["else"])};
        break;
      case ModuleKind::kCache:
        ReadGeometry(subject, NamesIn(kCacheFields), module);
        break;
      case ModuleKind::kCrossCache:
        ReadGeometry(subject, NamesIn(kCrossCacheFields), module);
        break;
      case ModuleKind::kState:
        ReadGeometry(subject, NamesIn(kStateFields), module);
        break;
      case ModuleKind::kWidths:
        ReadGeometry(subject, NamesIn(kWidthFields), module);
        break;
    }
  }

  void ReadGeometry(const JsonNode& fields, const Names& known, Module& module) {
    Fail(fields.CheckKeys(known));
    module.geometry = ReadTable(fields, &RecipeReader::ReadFormula);
  }

  void ReadTensor(std::string_view key, Module& module) {
    const JsonNode& source = module.source;
    TensorSpec& tensor = module.tensor;
    module.names = ReadNames(source[key]);
    tensor.stacked = key == "stacked";
    if (key == "linear" || key == "norm" || key == "weight") tensor.name = ".weight";
    if (key == "linear" || tensor.stacked) tensor.kind = TensorKind::kLinear;
    if (key == "buffer") tensor.kind = TensorKind::kBuffer;
    if (key == "norm") module.role = TensorRole::kNorm;
    if (source["shape"].present()) module.shape.emplace();
    for (const JsonNode& extent : Items(Bounded(source["shape"]))) {
      module.shape->push_back(ReadFormula(extent));
    }
    ReadStorage(module);
  }

  void ReadStorage(Module& module) {
    const JsonNode& source = module.source;
    TensorSpec& tensor = module.tensor;
    const int64_t rank = module.shape ? std::ssize(*module.shape) : 1;
    if (tensor.kind == TensorKind::kLinear ? rank != 2 : rank == 0 && !tensor.name.empty()) {
      Fail(source["shape"].Error("expected [outputs, inputs]"));
    }
    tensor.dtype = ReadDtype(source["dtype"], *this);
    tensor.fused_parts = static_cast<int>(Take(source["fused"].IntOr(1, 1, 2)));
    if (const JsonNode split = source["split"]; split.present()) {
      tensor.shard_axis = split.is_string() ? Choose(split, "axis", kAxes)
                                            : static_cast<int>(Take(split.Int(0, kMaxFamilyItems)));
      if (*tensor.shard_axis >= rank) Fail(split.Error("the shape has no such axis"));
    }
  }

  Recipe& recipe_;
  int64_t items_ = 0;
};

}  // namespace

const Formula* Module::Option(std::string_view key) const {
  for (const auto& [name, formula] : options) {
    if (name == key) return &formula;
  }
  return nullptr;
}

JsonNode Lineage::Inherited(std::string_view key) const {
  for (const RecipePtr& recipe : std::views::reverse(recipes)) {
    if (JsonNode value = recipe->own.source[key]; value.present()) return value;
  }
  return {};
}

absl::StatusOr<RecipePtr> ReadRecipe(RecipeKind kind, const JsonNode& source,
                                     std::optional<JsonDocument> document) {
  auto recipe = std::make_shared<Recipe>();
  recipe->document = std::move(document);
  RecipeReader reader(*recipe);
  reader.Read(kind, source);
  RETURN_IF_ERROR(reader.status());
  return recipe;
}

}  // namespace blockfit::recipe
