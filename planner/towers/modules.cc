#include "planner/towers/modules.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "planner/inventory/inventory.h"
#include "planner/towers/dimensions.h"
#include "quant/base/checked.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

using Names = std::vector<std::string_view>;

constexpr int kOutputAxis = 0;
constexpr int kInputAxis = 1;
constexpr size_t kMaxNameLength = 512;

absl::StatusOr<Names> ReadNames(const JsonNode& node) {
  ASSIGN_OR_RETURN(const std::vector<JsonNode> items,
                   node.is_array() ? node.Items() : std::vector{node});
  Names names;
  for (const JsonNode& item : items) {
    ASSIGN_OR_RETURN(names.emplace_back(), item.String());
  }
  return names;
}

class ModuleWriter {
 public:
  ModuleWriter(Dimensions& dimensions, std::vector<TensorSpec>& tensors)
      : dimensions_(dimensions), tensors_(tensors) {}

  absl::Status AddList(const JsonNode& modules, const std::string& prefix, int64_t copies) {
    ASSIGN_OR_RETURN(const std::vector<JsonNode> items, modules.Items());
    for (const JsonNode& module : items) {
      if (++steps_ > kMaxTowerSteps || prefix.size() > kMaxNameLength) return TooLarge(module);
      prefix_ = prefix;
      copies_ = copies;
      ASSIGN_OR_RETURN(const int64_t wanted, dimensions_.EvaluateOr(module["if"], 1));
      if (wanted != 0) RETURN_IF_ERROR(AddModule(module));
    }
    return absl::OkStatus();
  }

 private:
  static absl::Status TooLarge(const JsonNode& module) {
    return module.Error(absl::StrCat("a tower may take at most ", FormatCount(kMaxTowerSteps),
                                     " steps, and have names of at most ", kMaxNameLength,
                                     " bytes"));
  }

  absl::Status AddModule(const JsonNode& module) {
    if (module["in"].present()) return AddGroup(module);
    if (module["attention"].present()) return AddAttention(module);
    if (module["mlp"].present()) return AddMlp(module);
    for (const std::string_view part : {"norm", "linear", "weight", "parameter", "buffer"}) {
      if (module[part].present()) return AddSingles(module, part);
    }
    return module.Error("expected in, attention, mlp, norm, linear, weight, parameter or buffer");
  }

  // Modules under each of some names; with "repeat", in numbered copies, and with "index", in one.
  absl::Status AddGroup(const JsonNode& module) {
    RETURN_IF_ERROR(module.CheckKeys({"in", "if", "repeat", "index", "modules"}));
    ASSIGN_OR_RETURN(const Names names, ReadNames(module["in"]));
    ASSIGN_OR_RETURN(const int64_t repeat, dimensions_.EvaluateOr(module["repeat"], copies_));
    std::string number;
    if (module["repeat"].present()) {
      if (absl::StrContains(prefix_, kCopyPlaceholder)) {
        return module["repeat"].Error("repeats cannot be nested");
      }
      if (repeat > kMaxBlocks) {
        return dimensions_.Blame(absl::StrCat("a tower would have ", repeat, " layers (",
                                              module["repeat"].Text().value_or(""),
                                              "), but the limit is ", FormatCount(kMaxBlocks)));
      }
      number = absl::StrCat(kCopyPlaceholder, ".");
    } else if (module["index"].present()) {
      ASSIGN_OR_RETURN(const int64_t index, dimensions_.Evaluate(module["index"]));
      number = absl::StrCat(index, ".");
    }
    if (repeat < 1) return absl::OkStatus();
    const std::string outer = prefix_;
    for (const std::string_view name : names) {
      if (++steps_ > kMaxTowerSteps) return TooLarge(module);
      RETURN_IF_ERROR(AddList(module["modules"], absl::StrCat(outer, name, ".", number), repeat));
    }
    return absl::OkStatus();
  }

  // [qkv, output] or [query, key, value, output].
  absl::Status AddAttention(const JsonNode& module) {
    RETURN_IF_ERROR(module.CheckKeys({"attention", "if", "inner", "kv", "bias", "output_bias"}));
    ASSIGN_OR_RETURN(const Names names, ReadNames(module["attention"]));
    if (names.size() != 2 && names.size() != 4) {
      return module["attention"].Error("expected [qkv, output] or [query, key, value, output]");
    }
    ASSIGN_OR_RETURN(const int64_t width, dimensions_.DefinedOr("width", 0));
    ASSIGN_OR_RETURN(const int64_t inner, dimensions_.EvaluateOr(module["inner"], width));
    ASSIGN_OR_RETURN(const int64_t kv, dimensions_.EvaluateOr(module["kv"], inner));
    const int64_t fused = (Checked(kv) * 2 + inner).ValueOr(kMaxLayoutElements);
    return AddProjections(module, names, TensorRole::kAttention,
                          names.size() == 2 ? TensorShape{fused} : TensorShape{inner, kv, kv},
                          width, {width, inner});
  }

  // [up, down] or [gate, up, down].
  absl::Status AddMlp(const JsonNode& module) {
    RETURN_IF_ERROR(module.CheckKeys({"mlp", "if", "inputs", "inner", "outputs", "bias"}));
    ASSIGN_OR_RETURN(const Names names, ReadNames(module["mlp"]));
    if (names.size() != 2 && names.size() != 3) {
      return module["mlp"].Error("expected [up, down] or [gate, up, down]");
    }
    ASSIGN_OR_RETURN(const int64_t width, dimensions_.DefinedOr("width", 0));
    ASSIGN_OR_RETURN(const int64_t inputs, dimensions_.EvaluateOr(module["inputs"], width));
    ASSIGN_OR_RETURN(const int64_t inner, dimensions_.Evaluate(module["inner"]));
    ASSIGN_OR_RETURN(const int64_t outputs, dimensions_.EvaluateOr(module["outputs"], inputs));
    return AddProjections(module, names, TensorRole::kMlp, TensorShape(names.size() - 1, inner),
                          inputs, {outputs, inner});
  }

  // Linears from `inputs` to each of `widths`, which tensor parallelism splits by output, and a
  // last one that it splits by input.
  absl::Status AddProjections(const JsonNode& module, const Names& names, TensorRole role,
                              const TensorShape& widths, int64_t inputs, const TensorShape& last) {
    ASSIGN_OR_RETURN(const int64_t bias, dimensions_.EvaluateOr(module["bias"], 0));
    ASSIGN_OR_RETURN(const int64_t last_bias, dimensions_.EvaluateOr(module["output_bias"], bias));
    TensorSpec weight{.role = role, .kind = TensorKind::kLinear, .shard_axis = kOutputAxis};
    for (size_t i = 0; i < widths.size(); ++i) {
      weight.shape = {widths[i], inputs};
      RETURN_IF_ERROR(AddWeight(module, names[i], weight, bias != 0));
    }
    weight.shape = last;
    weight.shard_axis = kInputAxis;
    return AddWeight(module, names.back(), weight, last_bias != 0);
  }

  absl::StatusOr<TensorShape> ReadShape(const JsonNode& shape) {
    TensorShape extents;
    if (!shape.present()) {
      ASSIGN_OR_RETURN(extents.emplace_back(), dimensions_.DefinedOr("width", 0));
      return extents;
    }
    ASSIGN_OR_RETURN(const std::vector<JsonNode> formulas, shape.Items());
    if (formulas.size() > 8) return shape.Error("a shape has at most 8 dimensions");
    for (const JsonNode& formula : formulas) {
      ASSIGN_OR_RETURN(extents.emplace_back(), dimensions_.Evaluate(formula));
    }
    return extents;
  }

  absl::Status AddSingles(const JsonNode& module, std::string_view part) {
    RETURN_IF_ERROR(module.CheckKeys({part, "if", "shape", "bias"}));
    ASSIGN_OR_RETURN(const Names names, ReadNames(module[part]));
    ASSIGN_OR_RETURN(const int64_t bias, dimensions_.EvaluateOr(module["bias"], 0));
    TensorSpec tensor;
    ASSIGN_OR_RETURN(tensor.shape, ReadShape(module["shape"]));
    if (part == "norm") tensor.role = TensorRole::kNorm;
    if (part == "linear") tensor.kind = TensorKind::kLinear;
    if (part == "buffer") tensor.kind = TensorKind::kBuffer;
    const bool bare = part == "parameter" || part == "buffer";
    if ((part == "linear" && tensor.shape.size() != 2) || (!bare && tensor.shape.empty())) {
      return module["shape"].Error("expected [outputs, inputs]");
    }
    for (const std::string_view name : names) {
      RETURN_IF_ERROR(bare ? Add(module, name, "", tensor)
                           : AddWeight(module, name, tensor, bias != 0));
    }
    return absl::OkStatus();
  }

  absl::Status AddWeight(const JsonNode& module, std::string_view name, TensorSpec weight,
                         bool bias) {
    RETURN_IF_ERROR(Add(module, name, ".weight", weight));
    if (!bias) return absl::OkStatus();
    weight.shape.resize(1);
    if (weight.kind == TensorKind::kLinear) weight.kind = TensorKind::kBias;
    if (weight.shard_axis != kOutputAxis) weight.shard_axis = std::nullopt;
    return Add(module, name, ".bias", std::move(weight));
  }

  absl::Status Add(const JsonNode& module, std::string_view name, std::string_view suffix,
                   TensorSpec tensor) {
    if (++steps_ > kMaxTowerSteps || name.size() > kMaxNameLength) return TooLarge(module);
    tensor.name = absl::StrCat(prefix_, name, suffix);
    tensor.count = copies_;
    Checked elements = copies_;
    for (const int64_t extent : tensor.shape) {
      if (extent < 1)
        return dimensions_.BlameSection(absl::StrCat("it leaves ", tensor.name, " empty"));
      elements *= extent;
    }
    if (elements.ValueOr(kMaxLayoutElements) >= kMaxLayoutElements) {
      return dimensions_.Blame(
          absl::StrCat("the size of ", tensor.name, " overflows the limit of 2^56 elements"));
    }
    tensors_.push_back(std::move(tensor));
    return absl::OkStatus();
  }

  Dimensions& dimensions_;
  std::vector<TensorSpec>& tensors_;
  std::string prefix_;
  int64_t copies_ = 1;
  int64_t steps_ = 0;
};

}  // namespace

absl::Status AddModules(const JsonNode& modules, std::string_view prefix, Dimensions& dimensions,
                        std::vector<TensorSpec>& tensors) {
  if (!modules.present()) return absl::OkStatus();
  return ModuleWriter(dimensions, tensors).AddList(modules, std::string(prefix), 1);
}

}  // namespace blockfit
