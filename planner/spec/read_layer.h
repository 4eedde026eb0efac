// Fills in one layer's parts from its settings.

#ifndef BLOCKFIT_PLANNER_SPEC_READ_LAYER_H_
#define BLOCKFIT_PLANNER_SPEC_READ_LAYER_H_

#include <cstdint>
#include <optional>

#include "planner/spec/layer_spec.h"
#include "planner/spec/schedule.h"
#include "planner/spec/settings.h"
#include "planner/spec/tensor_names.h"
#include "quant/base/json.h"
#include "quant/layout/dtype.h"

namespace blockfit {

// What tells a layer from the others.
struct LayerChoice {
  ScheduledLayer scheduled;
  bool shares_kv = false;
  bool evicts = true;     // Whether a window bounds the cache.
  int64_t mlp_width = 0;  // Where the config has one for each layer; otherwise 0.
};

// Errors go to `settings`, here and below.
LayerSpec ReadLayer(const LayerChoice& choice, Settings& settings);

AttentionSpec ReadAttention(const LayerChoice& choice, Settings& settings);
RecurrentSpec ReadRecurrent(Settings& settings);

// The width of an attention head, given or derived.
int64_t ReadHeadDim(Settings& settings);

// Adds the "names" of every applied entry.
void ReadNames(Settings& settings, TensorNames& names);

std::optional<Dtype> ReadDtype(const JsonNode& value, Settings& settings);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_READ_LAYER_H_
