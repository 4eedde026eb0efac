#include "planner/measure/weight.h"

#include <cstdint>
#include <string>
#include <vector>

#include "planner/checkpoint/tensor_finder.h"

namespace blockfit {

std::string Weight::name() const { return StoredName("", *spec, copy); }

std::vector<Weight> WeightsOf(const GroupFootprint& block) {
  std::vector<Weight> weights;
  for (const TensorFootprint& tensor : block.tensors) {
    const TensorSpec& spec = *tensor.spec;
    if (spec.parameters() == 0) continue;
    Weight weight{.spec = &spec, .format = tensor.format};
    const int parts = weight.linear() ? spec.fused_parts : 1;
    weight.columns = weight.linear() ? spec.inputs() : 1;
    weight.rows = spec.elements() / spec.count / weight.columns / parts;
    for (int64_t i = 0; i < spec.count * parts; ++i) {
      weight.copy = i / parts;
      weight.first_row = i % parts * weight.rows;
      weights.push_back(weight);
    }
  }
  return weights;
}

}  // namespace blockfit
