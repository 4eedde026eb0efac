#include "tools/api/place/question.h"

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "planner/engine/engine.h"
#include "planner/export/spill.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"
#include "tools/api/offload/spill_report.h"
#include "tools/api/place/arguments.h"
#include "tools/api/place/fleet.h"
#include "tools/api/place/pipeline.h"
#include "tools/api/place/swarm.h"
#include "tools/api/search/model_notes.h"
#include "tools/api/search/options.h"

namespace blockfit {
namespace {

using Names = std::initializer_list<std::string_view>;

Option<PlaceArguments> FileOption(std::string_view name, std::string_view help,
                                  std::optional<JsonDocument> PlaceArguments::* field) {
  return {{.name = name, .type = OptionType::kJsonFile, .value_name = "FILE", .help = help},
          [field](const JsonNode& value, Environment& environment,
                  PlaceArguments& arguments) -> absl::Status {
            ASSIGN_OR_RETURN(arguments.*field, environment.ReadJson(value));
            return absl::OkStatus();
          }};
}

absl::Status ReadGpus(const JsonNode& value, Environment& environment, PlaceArguments& arguments) {
  ASSIGN_OR_RETURN(arguments.cards, arguments.catalogue.ReadList(value, environment));
  return absl::OkStatus();
}

Options<PlaceArguments> PlaceOptions() {
  using enum OptionType;
  Options<PlaceArguments> options;
  Include(options, &PlaceArguments::catalogue, GpuSource::FileOption());
  options.insert(
      options.end(),
      {{{.name = "gpu",
         .type = kList,
         .value_name = "NAME,...",
         .help = "The GPUs in order, such as rtx-4090,2xl4,16GiB, or local",
         .aliases = {"--gpus"}},
        ReadGpus},
       Bind({.name = "reorder", .type = kFlag, .help = "Choose the order of the GPUs too"},
            &PlaceArguments::reorder, ReadFlag),
       FileOption("fleet", "Nodes and models to pack, in place of MODEL", &PlaceArguments::fleet),
       FileOption("swarm", "The Petals servers that a new one joins", &PlaceArguments::swarm),
       Bind({.name = "num_blocks",
             .type = kInteger,
             .value_name = "N",
             .help = "The blocks of the Petals server; as many as fit by default"},
            &PlaceArguments::num_blocks, Integer(1, kMaxBlocks)),
       Bind({.name = "host_memory",
             .type = kQuantity,
             .value_name = "SIZE",
             .help = "Spill blocks to this much host memory, and give accelerate's device_map"},
            &PlaceArguments::host_bytes, FromText(ParseSize)),
       Bind({.name = "disk",
             .type = kQuantity,
             .value_name = "SIZE",
             .help = "Spill what is left to this much disk"},
            &PlaceArguments::disk_bytes, FromText(ParseSize))});
  Include(options, &PlaceArguments::workload,
          WorkloadOptionsWith({"tp", "gpus_per_node", "expert_parallel", "dp_attention"}));
  for (Option<PlaceArguments>& option : options) {
    option.read = [name = option.spec.name, read = option.read](
                      const JsonNode& value, Environment& environment, PlaceArguments& arguments) {
      arguments.given.push_back(name);
      return read(value, environment, arguments);
    };
  }
  return options;
}

// Refuses an option that a form would ignore: any of `names`, or with `only`, any other.
absl::Status CheckForm(const PlaceArguments& arguments, std::string_view form, bool only,
                       Names names) {
  for (const std::string_view name : arguments.given) {
    if ((std::ranges::count(names, name) > 0) == only) continue;
    return BadInput("--{} does not apply to {}", absl::StrReplaceAll(name, {{"_", "-"}}), form);
  }
  return absl::OkStatus();
}

absl::StatusOr<Answer> AnswerSpill(const Model& model, const PlaceArguments& arguments) {
  const PlanRequest& workload = arguments.workload;
  SpillRequest request{.host_bytes = arguments.host_bytes.value_or(0),
                       .disk_bytes = arguments.disk_bytes.value_or(0),
                       .concurrency = workload.concurrency,
                       .dtype = workload.dtype};
  for (const Gpu& gpu : arguments.cards.gpus) request.gpu_bytes.push_back(gpu.memory_bytes);
  request.utilization = workload.utilization.value_or(request.utilization);
  request.context = workload.context.value_or(request.context);
  if (workload.quant == Quant::kInt8) {
    request.quant = SpillQuant::kInt8;
  } else if (workload.quant == Quant::kNf4) {
    request.quant = SpillQuant::kNf4;
  } else if (workload.quant == Quant::kFp8 ||
             (workload.quant == Quant::kNone && model.is_quantized())) {
    return BadInput("a device map loads a model as it is stored, or as int8 or nf4");
  }
  ASSIGN_OR_RETURN(SpillResult spilled, Spill(model, request));
  const auto result = std::make_shared<const SpillResult>(std::move(spilled));
  return WithAssumptions(
      ModelNotes(model),
      {.to_json = [result] { return SpillToJson(*result); },
       .to_document = [result, model] { return SpillReport(model.name(), *result); },
       .check_failure = result->fits ? "" : result->reason});
}

absl::StatusOr<Answer> AnswerPlace(const Model* model, const PlaceArguments& arguments,
                                   Environment& environment) {
  if (arguments.fleet) {
    if (model != nullptr) return BadInput("a fleet file names its own models; leave MODEL out");
    RETURN_IF_ERROR(CheckForm(
        arguments, "a fleet", /*only=*/false,
        {"gpu", "gpus_per_node", "reorder", "swarm", "num_blocks", "host_memory", "disk"}));
    return AnswerFleet(arguments.fleet->root(), arguments, environment);
  }
  if (model == nullptr) return BadInput("give a MODEL, or a --fleet file");
  if (arguments.host_bytes || arguments.disk_bytes) {
    RETURN_IF_ERROR(CheckForm(arguments, "spilling with accelerate", /*only=*/true,
                              {"gpu", "gpu_file", "host_memory", "disk", "context", "concurrency",
                               "dtype", "quant", "utilization"}));
    return AnswerSpill(*model, arguments);
  }
  if (arguments.swarm || EngineOf(arguments.workload.engine.kind).traits().joins_swarm) {
    RETURN_IF_ERROR(CheckForm(arguments, "a Petals server", /*only=*/false, {"reorder", "tp"}));
    return AnswerSwarm(*model, arguments);
  }
  RETURN_IF_ERROR(CheckForm(arguments, "a pipeline", /*only=*/false, {"num_blocks"}));
  return AnswerPipeline(*model, arguments);
}

}  // namespace

Question PlaceQuestion() {
  return {{.name = "place",
           .summary = "Split a model over unequal GPUs, or pack a fleet",
           .model = ModelUse::kOptional,
           .check = "Exit with 1 unless everything fits",
           .served = true,
           .slow = true},
          PlaceOptions(),
          AnswerPlace};
}

}  // namespace blockfit
