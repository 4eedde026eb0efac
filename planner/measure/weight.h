// The tensors of a block as they are quantized: one by one, with a row for each output.

#ifndef BLOCKFIT_PLANNER_MEASURE_WEIGHT_H_
#define BLOCKFIT_PLANNER_MEASURE_WEIGHT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "planner/footprint/footprint.h"
#include "planner/inventory/inventory.h"
#include "quant/layout/weight_format.h"

namespace blockfit {

// One copy of a parameter, or one of its fused parts. What is not a linear weight is one column.
struct Weight {
  const TensorSpec* spec = nullptr;
  WeightFormat format;
  int64_t copy = 0;
  int64_t first_row = 0;  // Within the copy.
  int64_t rows = 0;
  int64_t columns = 0;

  int64_t count() const { return rows * columns; }
  bool linear() const { return spec->kind == TensorKind::kLinear; }
  std::string name() const;  // Within the block.
};

std::vector<Weight> WeightsOf(const GroupFootprint& block);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_MEASURE_WEIGHT_H_
