#include "planner/budget/result.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "quant/base/names.h"

namespace blockfit {

std::string_view VerdictName(Verdict verdict) {
  static constexpr auto kNames = std::to_array<Named<Verdict>>(
      {{"fits", Verdict::kFits}, {"tight", Verdict::kTight}, {"no", Verdict::kNo}});
  return NameOf(kNames, verdict);
}

std::string_view SpeedBindingName(SpeedBinding binding) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"bandwidth", "compute", "link", "overheads", "cache", "sequences"});
  return kNames[static_cast<size_t>(binding)];
}

std::string_view BindingName(Binding binding) {
  static constexpr auto kNames = std::to_array<Named<Binding>>({
      {"weights", Binding::kWeights},
      {"cache", Binding::kCache},
      {"state", Binding::kState},
      {"sequences", Binding::kSequences},
      {"startup", Binding::kStartup},
  });
  return NameOf(kNames, binding);
}

std::string_view CacheGroupKindName(CacheGroupKind kind) {
  static constexpr std::array<std::string_view, 5> kNames = {"full", "sliding", "chunked",
                                                             "recurrent", "cross"};
  return kNames[static_cast<size_t>(kind)];
}

RankBudget SumLines(const Gpu& gpu, int64_t first_block, int64_t end_block,
                    std::vector<BudgetLine> lines) {
  // In the order of BudgetPart.
  static constexpr std::array kSums = {&RankBudget::weight_bytes,  &RankBudget::activation_bytes,
                                       &RankBudget::runtime_bytes, &RankBudget::graph_bytes,
                                       &RankBudget::context_bytes, &RankBudget::cache_bytes,
                                       &RankBudget::reserved_bytes};
  std::erase_if(lines,
                [](const BudgetLine& line) { return line.bytes == 0 && line.term != &kCacheTerm; });
  // An insertion sort, which keeps the order within a part and needs no memory.
  const auto part = [](const BudgetLine& line) { return line.term->part; };
  for (auto line = lines.begin(); line != lines.end(); ++line) {
    std::rotate(std::ranges::upper_bound(lines.begin(), line, part(*line), {}, part), line,
                line + 1);
  }
  RankBudget rank = {.gpu = gpu.name,
                     .first_block = first_block,
                     .end_block = end_block,
                     .total_bytes = gpu.memory_bytes,
                     .free_bytes = gpu.memory_bytes,
                     .lines = std::move(lines)};
  for (const BudgetLine& line : rank.lines) {
    rank.*kSums[static_cast<size_t>(line.term->part)] += line.bytes;
    rank.free_bytes -= line.bytes;
    if (line.term == &kCacheTerm) rank.band_bytes = line.band_bytes;
  }
  return rank;
}

}  // namespace blockfit
