#include "tools/api/place/question.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "planner/engine/engine.h"
#include "planner/plan/request.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "tools/api/place/forms.h"

namespace blockfit {
namespace {

const std::array<Question, 4>& Forms() {
  static const auto* const kForms =
      new std::array{PipelineForm(), FleetForm(), SwarmForm(), SpillForm()};
  return *kForms;
}

bool Takes(const Question& form, std::string_view option) {
  return std::ranges::count(form.options(), option, &OptionSpec::name) > 0;
}

const Question& FormOf(const JsonNode& request) {
  const auto& [pipeline, fleet, swarm, spill] = Forms();
  if (request["fleet"].present()) return fleet;
  if (request["host_memory"].present() || request["disk"].present()) return spill;
  const Engine engine = ParseEngine(request["engine"].StringOr("").value_or("")).value_or(Engine());
  return request["swarm"].present() || EngineOf(engine.kind).traits().joins_swarm ? swarm
                                                                                  : pipeline;
}

absl::StatusOr<Answer> AskForm(const JsonNode& request, Environment& environment) {
  const Question& form = FormOf(request);
  const bool is_fleet = request["fleet"].present();
  if (is_fleet == environment.HasModel(request)) {
    return is_fleet ? BadInput("a fleet file names its own models; leave MODEL out")
                    : BadInput("give a MODEL, or a --fleet file");
  }
  ASSIGN_OR_RETURN(const auto members, request.Members());
  std::vector<std::string_view> keys;
  for (const auto& [key, value] : members) {
    keys.push_back(key);
    const auto takes = [name = std::string_view(key)](const Question& other) {
      return Takes(other, name);
    };
    if (value.present() && !takes(form) && std::ranges::any_of(Forms(), takes)) {
      return BadInput("--{} does not apply to {}", absl::StrReplaceAll(key, {{"_", "-"}}),
                      form.info().name);
    }
  }
  return form.Ask(request, environment, keys);
}

}  // namespace

Options<Machine> Machine::GpuOptions() {
  Options<Machine> options;
  Include(options, &Machine::source, GpuSource::FileOption());
  options.push_back(
      {{.name = "gpu",
        .type = OptionType::kList,
        .value_name = "NAME,...",
        .help = "The GPUs in order, such as rtx-4090,2xl4,16GiB, or local",
        .aliases = {"--gpus"}},
       [](const JsonNode& value, Environment& environment, Machine& machine) -> absl::Status {
         ASSIGN_OR_RETURN(machine.cards, machine.source.ReadList(value, environment));
         return absl::OkStatus();
       }});
  return options;
}

Question PlaceQuestion() {
  std::vector<OptionSpec> options;
  for (const Question& form : Forms()) {
    for (OptionSpec option : form.options()) {
      const auto takes = [&option](const Question& other) { return Takes(other, option.name); };
      if (std::ranges::count_if(Forms(), takes) == 1) option.heading = form.info().summary;
      options.push_back(std::move(option));
    }
  }
  return {{.name = "place",
           .summary = "Split a model over unequal GPUs, or pack a fleet",
           .model = ModelUse::kOptional,
           .check = "Exit with 1 unless everything fits",
           .served = true,
           .slow = true},
          options,
          AskForm};
}

}  // namespace blockfit
