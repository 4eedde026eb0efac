// The four jobs of `place`. Each is a question with a request of its own. Its name is what messages
// call it, and its summary heads its options in the help.

#ifndef BLOCKFIT_TOOLS_API_PLACE_FORMS_H_
#define BLOCKFIT_TOOLS_API_PLACE_FORMS_H_

#include "tools/api/option.h"
#include "tools/api/plan/gpu_source.h"
#include "tools/api/question.h"

namespace blockfit {

Question PipelineForm();  // One replica over unequal GPUs.
Question FleetForm();     // Several models on several nodes.
Question SwarmForm();     // A server that joins a Petals swarm.
Question SpillForm();     // Blocks in host memory and on disk.

// The cards of one machine, for the forms that take --gpu.
struct Machine {
  static Options<Machine> GpuOptions();

  GpuSource source;
  GpuList cards;
};

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLACE_FORMS_H_
