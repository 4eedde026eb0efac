#include "planner/export/spill.h"

#include <cstdint>
#include <memory>
#include <utility>

#include "planner/plan/request.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"
#include "tools/api/offload/spill_report.h"
#include "tools/api/place/forms.h"
#include "tools/api/search/options.h"

namespace blockfit {
namespace {

struct SpillArguments {
  Machine machine;
  PlanRequest workload;
  int64_t host_bytes = 0;
  int64_t disk_bytes = 0;
};

absl::StatusOr<Answer> AnswerSpill(const Model* model, const SpillArguments& arguments,
                                   Environment& /*environment*/) {
  const PlanRequest& workload = arguments.workload;
  if (workload.quant == Quant::kFp8 || IsWhatIf(workload.quant) ||
      (workload.quant == Quant::kNone && model->is_quantized())) {
    return BadInput("a device map loads a model as it is stored, or as int8 or nf4");
  }
  SpillRequest request{.host_bytes = arguments.host_bytes,
                       .disk_bytes = arguments.disk_bytes,
                       .concurrency = workload.concurrency,
                       .dtype = workload.dtype};
  for (const Gpu& gpu : arguments.machine.cards.gpus) request.gpu_bytes.push_back(gpu.memory_bytes);
  request.utilization = workload.utilization.value_or(request.utilization);
  request.context = workload.context.value_or(request.context);
  if (workload.quant == Quant::kInt8) request.quant = SpillQuant::kInt8;
  if (workload.quant == Quant::kNf4) request.quant = SpillQuant::kNf4;
  ASSIGN_OR_RETURN(SpillResult spilled, Spill(*model, request));
  const auto result = std::make_shared<const SpillResult>(std::move(spilled));
  return Answer{
      .to_json = [result] { return SpillToJson(*result); },
      .to_document = [result, name = model->name()] { return SpillReport(name, *result); },
      .check_failure = result->fits ? "" : result->reason};
}

}  // namespace

Question SpillForm() {
  Options<SpillArguments> options = {
      Bind({.name = "host_memory",
            .type = OptionType::kQuantity,
            .value_name = "SIZE",
            .help = "Spill blocks to this much host memory, and give accelerate's device_map"},
           &SpillArguments::host_bytes, FromText(ParseSize)),
      Bind({.name = "disk",
            .type = OptionType::kQuantity,
            .value_name = "SIZE",
            .help = "Spill what is left to this much disk"},
           &SpillArguments::disk_bytes, FromText(ParseSize))};
  Include(options, &SpillArguments::machine, Machine::GpuOptions());
  Include(
      options, &SpillArguments::workload,
      Only({"context", "concurrency", "dtype", "quant", "utilization"}, WorkloadOptionsWith({})));
  return {{.name = "spilling with accelerate", .summary = "Spilling to host memory and disk"},
          std::move(options),
          AnswerSpill};
}

}  // namespace blockfit
