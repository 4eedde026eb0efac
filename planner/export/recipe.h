// The Python that loads what blockfit has planned or written.

#ifndef BLOCKFIT_PLANNER_EXPORT_RECIPE_H_
#define BLOCKFIT_PLANNER_EXPORT_RECIPE_H_

#include <string>
#include <string_view>

#include "planner/export/device_map.h"
#include "planner/export/loader.h"
#include "planner/footprint/footprint.h"
#include "quant/layout/dtype.h"

namespace blockfit {

// Beside index.json in an offload folder: the device map, and where the other tensors come from.
inline constexpr std::string_view kDispatchName = "dispatch.json";

// For a checkpoint that needs no options.
std::string PretrainedRecipe(const Loader& loader, std::string_view model);

// For a map without disk entries. With kInt8 or kNf4, transformers quantizes as it loads.
std::string DeviceMapRecipe(const Loader& loader, std::string_view model, const DeviceMap& map,
                            Dtype dtype, Quant quant);

// For an offload folder. It calls dispatch_model itself, because from_pretrained and
// load_checkpoint_and_dispatch ignore or overwrite a folder that they are given.
std::string OffloadRecipe(const Loader& loader, std::string_view folder, Dtype dtype);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_EXPORT_RECIPE_H_
