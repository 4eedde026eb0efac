#include "planner/recipe/write_part.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "planner/inventory/inventory.h"
#include "planner/recipe/formula.h"
#include "planner/recipe/geometry.h"
#include "planner/recipe/recipe.h"
#include "planner/recipe/scope.h"
#include "quant/base/checked.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/units.h"
#include "quant/layout/dtype.h"

namespace blockfit::recipe {
namespace {

constexpr size_t kMaxNameBytes = 1024;
// A tensor takes memory, so it counts as this many steps.
constexpr int64_t kStepsPerTensor = 20;

// What a module inherits from the groups around it.
struct Place {
  std::string_view prefix;  // Empty, or ends with a dot.
  std::string_view slot;    // The usual name of the innermost group that has one.
  TensorRole role = TensorRole::kOther;
  int64_t copies = 1;
  bool transposed = false;
  // Within an extension: how many tensors came before it. It may replace those.
  size_t replaceable = 0;
  int depth = 0;
};

using Extensions = std::span<const Module* const>;

class PartWriter {
 public:
  PartWriter(Scope& scope, BlockInventory& block)
      : scope_(scope), reading_(scope.reading()), block_(block) {}

  // Runs the part's last definition, and within it the extensions that came later. False if there
  // is neither.
  bool Use(std::string_view name, const Place& place) {
    const Module* definition = nullptr;
    std::vector<const Module*> extensions;
    for (const Section* section : scope_.sections()) {
      reading_.Spend(std::ssize(section->parts) + std::ssize(section->extensions), section->source);
      for (const auto& [part, module] : section->parts) {
        if (part != name) continue;
        definition = &module;
        extensions.clear();
      }
      for (const auto& [part, module] : section->extensions) {
        if (part == name) extensions.push_back(&module);
      }
    }
    if (definition == nullptr) {
      const RecipePtr built_in = reading_.Take(FindBuiltIn(RecipeKind::kPart, name));
      if (built_in != nullptr) definition = &built_in->own.parts[0].second;
    }
    if (definition != nullptr) Run(*definition, place, extensions);
    if (definition == nullptr) Extend(extensions, place);
    return definition != nullptr || !extensions.empty();
  }

 private:
  bool Holds(const Module& module, std::string_view option, bool fallback = false) {
    const Formula* formula = module.Option(option);
    return formula == nullptr ? fallback : scope_.Holds(*formula);
  }

  int64_t Value(const Module& module, std::string_view option, int64_t fallback) {
    const Formula* formula = module.Option(option);
    return formula == nullptr ? fallback : scope_.Evaluate(*formula);
  }

  int64_t Width() {
    const auto innermost_first = std::views::reverse(scope_.locals());
    const auto width = std::ranges::find(innermost_first, "width", &Local::name);
    return width == innermost_first.end() ? 0 : width->number;
  }

  void Extend(Extensions extensions, Place place) {
    for (const Module* extension : extensions) {
      place.replaceable = block_.tensors.size();
      Run(*extension, place);
    }
  }

  void Run(const Module& module, Place place, Extensions extensions = {}) {
    if (!reading_.Spend(1, module.source) || !Holds(module, "if", true)) return;
    if (++place.depth > 2 * kMaxJsonDepth || place.prefix.size() > kMaxNameBytes) {
      reading_.Fail(module.source.Error("this uses itself, or is nested too deeply"));
      return;
    }
    std::vector<Local>& locals = scope_.locals();
    const size_t outer_locals = locals.size();
    for (const auto& [name, formula] : module.locals) scope_.Bind(name, formula);
    place.role = module.role.value_or(place.role);
    place.transposed = Holds(module, "transposed", place.transposed);
    place.copies = Value(module, "copies", place.copies);
    if (place.copies > 0) Dispatch(module, place, extensions);
    locals.resize(outer_locals);
  }

  void Dispatch(const Module& module, Place place, Extensions extensions) {
    switch (module.kind) {
      case ModuleKind::kGroup:
        if (module.counter.empty()) {
          const std::string number = NumberOf(module, place);
          AddGroup(module, number, place, extensions);
        } else {
          AddEachCopy(module, place, extensions);
        }
        break;
      case ModuleKind::kTensor:
        AddTensors(module, place);
        break;
      case ModuleKind::kAttention:
        AddAttention(module, place);
        break;
      case ModuleKind::kMlp:
        AddMlp(module, place);
        break;
      case ModuleKind::kDrop:
        Drop(module, place);
        break;
      case ModuleKind::kRequire:
        if (!Holds(module, "require")) Reject(module);
        break;
      case ModuleKind::kCache:
        if (!block_.attention) block_.attention.emplace();
        Describe(module, kCacheFields, *block_.attention);
        block_.attention->shares_kv = Holds(module, "shared", block_.attention->shares_kv);
        block_.attention->plain_indexer =
            Holds(module, "plain_indexer", block_.attention->plain_indexer);
        break;
      case ModuleKind::kCrossCache:
        if (!block_.cross_attention)
          block_.cross_attention = AttentionGeometry{.span = AttentionSpan::kCross};
        Describe(module, kCrossCacheFields, *block_.cross_attention);
        break;
      case ModuleKind::kState:
        if (!block_.recurrent) block_.recurrent.emplace();
        Describe(module, kStateFields, *block_.recurrent);
        if (const JsonNode kind = module.source["kind"]; kind.present()) {
          block_.recurrent->kind = reading_.Choose(kind, "kind", kStateKinds);
        }
        break;
      case ModuleKind::kWidths:
        Describe(module, kWidthFields, block_.feed_forward);
        break;
    }
  }

  // Copies that differ are written one by one.
  void AddEachCopy(const Module& group, const Place& place, Extensions extensions) {
    const int64_t copies = Value(group, "repeat", 0);
    for (int64_t i = 0; i < copies && reading_.Spend(1, group.source); ++i) {
      scope_.locals().push_back({group.counter, i});
      AddGroup(group, absl::StrCat(Value(group, "index", i), "."), place, extensions);
      scope_.locals().pop_back();
    }
  }

  void AddGroup(const Module& module, std::string_view number, Place place, Extensions extensions) {
    const auto add_members = [&] {
      for (const Module& member : module.modules) Run(member, place);
      if (!module.part.empty() && !Use(module.part, place)) {
        reading_.Fail(module.source["use"].Error("there is no such part"));
      }
      Extend(extensions, place);
    };
    if (place.copies < 1) return;
    if (module.names.empty()) add_members();
    const std::string_view outer = place.prefix;
    for (const std::string_view slot : module.names) {
      // A family names a group "" to put its tensors in the enclosing one.
      const std::string_view name = scope_.NameOf(slot, slot);
      const std::string prefix = absl::StrCat(outer, name, name.empty() ? "" : ".", number);
      place.prefix = prefix;
      place.slot = slot;
      if (reading_.Spend(1, module.source)) add_members();
    }
  }

  // What follows a group's name: the placeholder if it repeats, its index, or nothing.
  std::string NumberOf(const Module& group, Place& place) {
    const Formula* repeat = group.Option("repeat");
    if (repeat == nullptr) {
      return group.Option("index") == nullptr ? "" : absl::StrCat(Value(group, "index", 0), ".");
    }
    if (absl::StrContains(place.prefix, kCopyPlaceholder)) {
      reading_.Fail(repeat->source.Error("repeats cannot be nested"));
    }
    place.copies = scope_.Evaluate(*repeat);
    const int64_t most = place.role == TensorRole::kRoutedExpert ? kMaxExperts : kMaxBlocks;
    if (place.copies > most) {
      reading_.Fail(scope_.config().keys.Locate(absl::InvalidArgumentError(
          absl::StrCat(repeat->source.Text().value_or(""), " gives ", place.copies,
                       " layers, but the limit is ", FormatCount(most)))));
    }
    return absl::StrCat(kCopyPlaceholder, ".");
  }

  void AddTensors(const Module& module, const Place& place) {
    TensorSpec tensor = module.tensor;
    if (!module.shape) tensor.shape = {Width()};
    if (module.shape) {
      for (const Formula& extent : *module.shape) tensor.shape.push_back(scope_.Evaluate(extent));
    }
    const int64_t split = tensor.shard_axis ? tensor.shape[*tensor.shard_axis] : 0;
    tensor.groups = Value(module, "groups", 0);
    tensor.grouped_extent = Value(module, "grouped", tensor.groups == 0 ? 0 : split);
    if (tensor.groups < (tensor.grouped_extent > 0 ? 1 : 0) || tensor.grouped_extent < 0 ||
        tensor.grouped_extent > split ||
        (tensor.stacked && tensor.shape[0] % tensor.fused_parts != 0)) {
      reading_.Fail(module.source.Error("its groups or fused halves do not fit its shape"));
    }
    const bool bias = (tensor.stacked || !tensor.name.empty()) && Holds(module, "bias");
    for (const std::string_view leaf : module.names) AddWeight(module, leaf, tensor, bias, place);
  }

  // [qkv, output] or [query, key, value, output].
  void AddAttention(const Module& module, const Place& place) {
    const int64_t inner = Value(module, "inner", Width());
    const int64_t kv = Value(module, "kv", inner);
    const int64_t fused = (Checked(kv) * 2 + inner).ValueOr(kMaxLayoutElements);
    AddProjections(module,
                   module.names.size() == 2 ? TensorShape{fused} : TensorShape{inner, kv, kv},
                   Width(), {Width(), inner}, place);
  }

  // [up, down] or [gate, up, down].
  void AddMlp(const Module& module, const Place& place) {
    const int64_t inputs = Value(module, "inputs", Width());
    const int64_t inner = Value(module, "inner", 0);
    AddProjections(module, TensorShape(module.names.size() - 1, inner), inputs,
                   {Value(module, "outputs", inputs), inner}, place);
  }

  // Linears from `inputs` to each of `widths`, which tensor parallelism splits by output, and a
  // last one that it splits by input.
  void AddProjections(const Module& module, const TensorShape& widths, int64_t inputs,
                      const TensorShape& last, const Place& place) {
    const bool bias = Holds(module, "bias");
    TensorSpec weight = {.name = ".weight", .kind = TensorKind::kLinear, .shard_axis = 0};
    for (size_t i = 0; i < widths.size(); ++i) {
      weight.shape = {widths[i], inputs};
      AddWeight(module, module.names[i], weight, bias, place);
    }
    weight.shape = last;
    weight.shard_axis = 1;
    AddWeight(module, module.names.back(), weight, Holds(module, "output_bias", bias), place);
  }

  std::string NameOf(std::string_view leaf, std::string_view ending, const Place& place) {
    slot_.assign(place.slot).append(place.slot.empty() ? "" : ".").append(leaf);
    return absl::StrCat(place.prefix, scope_.NameOf(slot_, leaf), ending);
  }

  // `weight` has the ending of its name, and a linear one is [outputs, inputs] so far.
  void AddWeight(const Module& module, std::string_view leaf, const TensorSpec& weight, bool bias,
                 const Place& place) {
    const bool linear = weight.kind == TensorKind::kLinear;
    TensorSpec stored = weight;
    stored.name = NameOf(leaf, weight.name, place);
    if (linear && place.transposed) {
      stored.transposed = true;
      std::swap(stored.shape[0], stored.shape[1]);
      if (stored.shard_axis) stored.shard_axis = 1 - *stored.shard_axis;
    }
    Add(module, std::move(stored), place);
    if (!bias) return;
    TensorSpec offsets = weight.shard_axis == 0 ? weight : TensorSpec{.shape = weight.shape};
    offsets.name = NameOf(leaf, weight.stacked ? "_bias" : ".bias", place);
    offsets.kind = linear ? TensorKind::kBias : TensorKind::kParameter;
    offsets.stacked = weight.stacked;
    offsets.fused_parts = 1;
    if (place.role != TensorRole::kNorm) offsets.shape.resize(1);
    Add(module, std::move(offsets), place);
  }

  void Add(const Module& module, TensorSpec tensor, const Place& place) {
    const auto earlier =
        std::span(block_.tensors).first(std::min(place.replaceable, block_.tensors.size()));
    if (!reading_.Spend(kStepsPerTensor + std::ssize(earlier), module.source)) return;
    if (std::ssize(block_.tensors) >= kMaxRecipeTensors || tensor.name.size() > kMaxNameBytes) {
      reading_.Fail(module.source.Error(
          absl::StrCat("a block or tower may have at most ", FormatCount(kMaxRecipeTensors),
                       " tensors, with names of at most ", kMaxNameBytes, " bytes")));
    }
    if (std::ranges::any_of(tensor.shape, [](int64_t extent) { return extent < 1; })) {
      reading_.Fail(scope_.config().keys.Error(absl::StrCat("it leaves ", tensor.name, " empty")));
    }
    tensor.role = place.role;
    tensor.count = place.copies;
    const auto namesake = std::ranges::find(earlier, tensor.name, &TensorSpec::name);
    (namesake == earlier.end() ? block_.tensors.emplace_back() : *namesake) = std::move(tensor);
  }

  // Removes the tensors that have one of the names, or lie in a module that has.
  void Drop(const Module& module, const Place& place) {
    for (const std::string_view leaf : module.names) {
      if (!reading_.Spend(std::ssize(block_.tensors) + 1, module.source)) return;
      const std::string name = NameOf(leaf, "", place);
      std::erase_if(block_.tensors, [&](const TensorSpec& tensor) {
        return tensor.name.starts_with(name) &&
               (tensor.name.size() == name.size() || tensor.name[name.size()] == '.');
      });
    }
  }

  // The message may quote local names, in braces.
  void Reject(const Module& module) {
    std::string problem(module.names[1].substr(0, kMaxNameBytes));
    for (const Local& local : std::views::reverse(scope_.locals())) {
      absl::StrReplaceAll({{absl::StrCat("{", local.name, "}"), absl::StrCat(local.number)}},
                          &problem);
    }
    scope_.Reject(module.names[0], problem);
  }

  void Describe(const Module& module, const auto& fields, auto& geometry) {
    for (const auto& [name, formula] : module.geometry) {
      const int64_t value = scope_.Evaluate(formula);
      if (value < 0) reading_.Fail(formula.source.Error("this is negative"));
      if (value >= kMaxLayoutElements) reading_.Overflow(scope_.config().keys);
      for (const auto& field : fields) {
        if (field.name == name) geometry.*field.value = value;
      }
    }
  }

  Scope& scope_;
  Reading& reading_;
  BlockInventory& block_;
  std::string slot_;  // Reused, to spare an allocation for each tensor.
};

}  // namespace

void WritePart(std::string_view part, Scope& scope, BlockInventory& block,
               std::string_view prefix) {
  PartWriter(scope, block).Use(part, {.prefix = prefix});
}

}  // namespace blockfit::recipe
