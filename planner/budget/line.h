// A GPU's budget is a list of lines. Every sum, table and chart is made from that list.

#ifndef BLOCKFIT_PLANNER_BUDGET_LINE_H_
#define BLOCKFIT_PLANNER_BUDGET_LINE_H_

#include <cstdint>
#include <span>
#include <string_view>

namespace blockfit {

// The sums that RankBudget names, in the order that reports show them.
enum class BudgetPart : uint8_t {
  kWeights,
  kActivations,
  kRuntime,
  kGraphs,
  kContext,
  kCache,
  kReserved
};

// One thing that takes memory. Lines point at their terms, so each is a constant.
struct BudgetTerm {
  std::string_view name;   // For programs: "cuda_graphs".
  std::string_view label;  // For people: "CUDA graphs".
  BudgetPart part;
  // Whether it rests on fitted or round figures. The others are counted from shapes and settings.
  bool modelled = false;
};

struct BudgetLine {
  const BudgetTerm* term = nullptr;
  int64_t bytes = 0;
  int64_t band_bytes = 0;  // `bytes` may be this far off, either way.
  bool charged = false;    // The engine subtracts it from its budget to size the cache.

  bool operator==(const BudgetLine&) const = default;
};

// The terms that every engine has.
inline constexpr BudgetTerm kWeightsTerm = {"weights", "Weights", BudgetPart::kWeights};
inline constexpr BudgetTerm kExtraWeightsTerm = {"extra_weights", "Extra weights",
                                                 BudgetPart::kWeights};
inline constexpr BudgetTerm kSystemTerm = {"system", "The system", BudgetPart::kReserved, true};
inline constexpr BudgetTerm kCacheTerm = {"cache", "Cache", BudgetPart::kCache};
inline constexpr BudgetTerm kReservedTerm = {"reserved", "Other processes", BudgetPart::kReserved};

constexpr int64_t BytesOf(std::span<const BudgetLine> lines, BudgetPart part) {
  int64_t bytes = 0;
  for (const BudgetLine& line : lines) bytes += line.term->part == part ? line.bytes : 0;
  return bytes;
}

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_BUDGET_LINE_H_
