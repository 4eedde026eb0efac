// The named sizes of a tower, and the small formulas that its shapes are written in.

#ifndef BLOCKFIT_PLANNER_TOWERS_DIMENSIONS_H_
#define BLOCKFIT_PLANNER_TOWERS_DIMENSIONS_H_

#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/inventory/defaulted.h"
#include "quant/base/json.h"

namespace blockfit {

// A formula is a whole number, a boolean (1 or 0), or text made of numbers, names, parentheses and
// + - * /, where division rounds down. A name is one of:
//
//   width            a formula that Define gave
//   patch_size       a key of the tower's section of the config, or else its default
//   top.merge_size   likewise, at the top of the config
//   kernel[1]        an item of a list; a lone number stands for all items
//   len(layers)      the length of a list; 1 for a lone number
//   text_hidden_size the width of the text model
//
// The documents of all nodes must outlive this.
class Dimensions {
 public:
  Dimensions(JsonNode config, JsonNode section, int64_t text_hidden_size)
      : config_(std::move(config)),
        section_(std::move(section)),
        text_hidden_size_(text_hidden_size) {}

  // Each takes an object, if it is present. Later values replace earlier ones.
  absl::Status SetDefaults(const JsonNode& values);
  absl::Status Define(const JsonNode& formulas);

  absl::StatusOr<int64_t> Evaluate(const JsonNode& formula);
  // The same, with `fallback` for a formula that is not present.
  absl::StatusOr<int64_t> EvaluateOr(const JsonNode& formula, int64_t fallback);
  // The value of a name that Define may have given.
  absl::StatusOr<int64_t> DefinedOr(std::string_view name, int64_t fallback);

  // Errors that name the largest size read from the config, or the whole section.
  absl::Status Blame(std::string_view problem) const;
  absl::Status BlameSection(std::string_view problem) const { return section_.Error(problem); }

  Defaulted& defaulted() { return defaulted_; }

 private:
  class Parser;
  using Values = absl::flat_hash_map<std::string_view, JsonNode>;

  JsonNode Find(std::string_view name) const;

  JsonNode config_;
  JsonNode section_;
  int64_t text_hidden_size_;
  Values defaults_;
  Values formulas_;
  Defaulted defaulted_;
  JsonNode largest_;  // Of the config's values that were read.
  int64_t largest_value_ = 0;
  int64_t depth_ = 0;
  int64_t steps_ = 0;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_TOWERS_DIMENSIONS_H_
