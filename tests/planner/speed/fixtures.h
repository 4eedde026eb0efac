// Requests that have traffic.

#ifndef BLOCKFIT_TESTS_PLANNER_SPEED_FIXTURES_H_
#define BLOCKFIT_TESTS_PLANNER_SPEED_FIXTURES_H_

#include <cstdint>
#include <string_view>

#include "planner/plan/plan.h"
#include "planner/workload/traffic.h"
#include "tests/support/catalogue.h"

namespace blockfit {

inline PlanRequest Serving(std::string_view gpu, int64_t tp, std::string_view input,
                           std::string_view output, int64_t users = 1) {
  PlanRequest request = {.gpu = CatalogueGpu(gpu), .tp = tp, .concurrency = users};
  request.traffic = {.input = Lengths::Parse(input).value(),
                     .output = Lengths::Parse(output).value()};
  return request;
}

inline Speed SpeedOf(std::string_view preset, const PlanRequest& request) {
  return Plan(PresetModel(preset), request).value().speed.value();
}

inline double TokenMs(std::string_view preset, const PlanRequest& request) {
  return 1e3 * SpeedOf(preset, request).token_seconds.expected;
}

}  // namespace blockfit

#endif  // BLOCKFIT_TESTS_PLANNER_SPEED_FIXTURES_H_
