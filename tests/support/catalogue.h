#ifndef BLOCKFIT_TESTS_SUPPORT_CATALOGUE_H_
#define BLOCKFIT_TESTS_SUPPORT_CATALOGUE_H_

#include <string_view>

#include "planner/hardware/catalogue.h"
#include "planner/hardware/gpu.h"
#include "planner/model/model.h"
#include "planner/spec/presets.h"

// Built-in models and GPUs by name. A wrong name ends the program.

namespace blockfit {

inline Model PresetModel(std::string_view name) {
  return Model::FromConfig(FindPreset(name).value_or(Preset()).config, name).value();
}

inline Gpu CatalogueGpu(std::string_view name) {
  return GpuCatalogue::BuiltIn().Find(name).value();
}

}  // namespace blockfit

#endif  // BLOCKFIT_TESTS_SUPPORT_CATALOGUE_H_
