// Writes the tensors that a device map puts on disk as an accelerate offload folder, under the
// names and shapes that transformers gives them in memory. The folder appears whole or not at all.

#ifndef BLOCKFIT_PLANNER_EXPORT_OFFLOAD_H_
#define BLOCKFIT_PLANNER_EXPORT_OFFLOAD_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/export/device_map.h"
#include "planner/footprint/footprint.h"
#include "planner/model/model.h"
#include "quant/base/progress.h"
#include "quant/layout/dtype.h"

namespace blockfit {

struct OffloadRequest {
  DeviceMap device_map;
  std::string output;  // A folder.
  // By default each tensor keeps its stored dtype, and with it every bit.
  std::optional<Dtype> dtype;
  // How the model is to be loaded. No quantized one can have entries on disk.
  Quant quant = Quant::kAuto;
  bool force = false;  // Replace an earlier output.
  // Where `device_map` was read from, if anywhere. It is never replaced.
  std::string device_map_file;
};

struct OffloadResult {
  std::string output;
  Dtype dtype = Dtype::kBfloat16;  // That the recipe builds the model in.
  int64_t tensors = 0;
  int64_t bytes = 0;
  std::string recipe;  // Python that loads the model from the folder.
  std::vector<std::string> notes;
};

absl::StatusOr<OffloadResult> Offload(const Model& model, const OffloadRequest& request,
                                      const Progress& progress = {});

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_EXPORT_OFFLOAD_H_
