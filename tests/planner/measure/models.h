#ifndef BLOCKFIT_TESTS_PLANNER_MEASURE_MODELS_H_
#define BLOCKFIT_TESTS_PLANNER_MEASURE_MODELS_H_

#include <cstdint>

#include "fmt/format.h"
#include "planner/model/model.h"

namespace blockfit {

// Its block has four hidden x hidden weights, three of hidden x width, and two norms.
inline Model SmallLlama(int64_t hidden, int64_t width) {
  return Model::FromConfig(fmt::format(R"({{"model_type": "llama", "hidden_size": {},
      "intermediate_size": {}, "num_attention_heads": 1, "num_hidden_layers": 2,
      "vocab_size": 32}})",
                                       hidden, width))
      .value();
}

}  // namespace blockfit

#endif  // BLOCKFIT_TESTS_PLANNER_MEASURE_MODELS_H_
