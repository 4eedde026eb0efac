// Reads a text model's layers, each distinct one once.

#ifndef BLOCKFIT_PLANNER_SPEC_READ_STACK_H_
#define BLOCKFIT_PLANNER_SPEC_READ_STACK_H_

#include "planner/spec/config_section.h"
#include "planner/spec/family.h"
#include "planner/spec/model_spec.h"
#include "planner/spec/settings.h"

namespace blockfit {

// Sets the model's layers, schedule, prediction layers, rotary tables and largest size. `settings`
// are those of `config` and `family` for no layer in particular; errors go to them.
void ReadStack(const ConfigSection& config, const Family& family, Settings& settings,
               ModelSpec& model);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_READ_STACK_H_
