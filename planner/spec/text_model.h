// The text model of a config: its blocks, and the embedding, head and prediction layers around
// them.

#ifndef BLOCKFIT_PLANNER_SPEC_TEXT_MODEL_H_
#define BLOCKFIT_PLANNER_SPEC_TEXT_MODEL_H_

#include "planner/inventory/inventory.h"
#include "planner/recipe/scope.h"
#include "planner/spec/family.h"
#include "quant/base/json.h"

namespace blockfit {

// `family` is that of `config`. If it is multimodal, `families` supplies its text family.
void AddTextModel(const JsonNode& config, const Family& family, const FamilyCatalog& families,
                  recipe::Reading& reading, Inventory& inventory);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_TEXT_MODEL_H_
