#include "planner/speed/constants.h"

#include <algorithm>

#include "configs/speed/speed.h"
#include "quant/base/json.h"

namespace blockfit {

const SpeedConstants& SpeedConstants::BuiltIn() {
  static const SpeedConstants kConstants = [] {
    const JsonDocument file = JsonDocument::Parse(SpeedFiles().front().text, "constants").value();
    SpeedConstants read;
    const auto take = [&](const SpeedConstant& constant) {
      read.*constant.value = file.root()["constants"][constant.name].Double().value();
    };
    std::ranges::for_each(kSpeedConstants, take);
    std::ranges::for_each(kSpeedBands, take);
    return read;
  }();
  return kConstants;
}

}  // namespace blockfit
