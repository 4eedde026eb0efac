// The parts that families are made of. Each appends its tensors through `out`
// and returns the geometry that plans need. `hidden` is the model's width.
//
// Extents are products of at most two of the spec's sizes and a small
// constant, which kMaxDimension keeps within 64 bits.

#ifndef BLOCKFIT_PLANNER_INVENTORY_PARTS_H_
#define BLOCKFIT_PLANNER_INVENTORY_PARTS_H_

#include <cstdint>

#include "planner/inventory/inventory.h"
#include "planner/inventory/tensor_writer.h"
#include "planner/spec/layer_spec.h"
#include "planner/spec/model_spec.h"

namespace blockfit {

// Leaves the span and window to the caller.
AttentionGeometry AddAttention(const AttentionSpec& spec, int64_t hidden, const TensorWriter& out);

// Leaves the state's dtype to the caller.
RecurrentGeometry AddRecurrent(const RecurrentSpec& spec, int64_t hidden, const TensorWriter& out);

FeedForwardGeometry AddFeedForward(const LayerSpec& layer, int64_t hidden, const TensorWriter& out);

// What a widened residual stream adds to each block, and outside the blocks.
void AddResidualToBlock(const ModelSpec& model, const TensorWriter& out);
void AddResidualToEnds(const ModelSpec& model, const TensorWriter& before,
                       const TensorWriter& after);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_INVENTORY_PARTS_H_
