#include "planner/place/swarm.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fmt/format.h"
#include "planner/engine/engine.h"
#include "planner/plan/plan.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"
#include "tools/api/place/forms.h"
#include "tools/api/plan/json.h"
#include "tools/api/plan/report.h"
#include "tools/api/search/options.h"
#include "tools/api/search/report.h"

namespace blockfit {
namespace {

// The one that a swarm implies.
EngineKind SwarmEngine() {
  const std::vector<EngineKind> kinds = EngineKinds();
  return *std::ranges::find_if(kinds,
                               [](EngineKind kind) { return EngineOf(kind).traits().joins_swarm; });
}

struct SwarmArguments {
  Machine machine;
  PlanRequest workload = {.engine = {SwarmEngine()}};
  std::vector<SwarmServer> servers;
  std::optional<int64_t> num_blocks;
};

absl::Status ReadServers(const JsonNode& value, Environment& environment,
                         SwarmArguments& arguments) {
  ASSIGN_OR_RETURN(const JsonDocument file, environment.ReadJson(value));
  ASSIGN_OR_RETURN(arguments.servers, ReadSwarm(file.root()));
  return absl::OkStatus();
}

struct Joining {
  // As Petals' --block_indices takes them.
  std::string Indices() const { return absl::StrCat(choice.first_block, ":", choice.end_block); }

  SwarmChoice choice;
  std::optional<PlanResult> plan;  // If the server's GPUs were given.
};

absl::StatusOr<PlanResult> PlanServer(const Model& model, PlanRequest request,
                                      const std::vector<Gpu>& gpus) {
  const auto [smallest, largest] = std::ranges::minmax(gpus, {}, &Gpu::memory_bytes);
  if (2 * largest.memory_bytes > 3 * smallest.memory_bytes) {
    return BadInput(
        "Petals refuses GPUs whose memory differs by more than half; run a server on each");
  }
  request.gpu = smallest;
  request.tp = std::ssize(gpus);
  return Plan(model, request);
}

std::string JoiningSummary(const Joining& joining) {
  const SwarmChoice& choice = joining.choice;
  return fmt::format(
      "The server takes blocks {} to {} of {}, which the swarm serves worst (--block_indices {}).",
      choice.first_block, choice.end_block - 1, choice.throughputs.size(), joining.Indices());
}

boost::json::object SwarmJson(const Joining& joining) {
  const SwarmChoice& choice = joining.choice;
  return {{"summary", JoiningSummary(joining)},
          {"start_block", choice.first_block},
          {"end_block", choice.end_block},
          {"num_blocks", choice.end_block - choice.first_block},
          {"block_indices", joining.Indices()},
          {"throughputs", boost::json::value_from(choice.throughputs)},
          {"plan", joining.plan ? ToJson(*joining.plan) : boost::json::value()}};
}

// Neighbouring blocks that are alike share a row.
report::Table ThroughputTable(const SwarmChoice& choice) {
  report::Table table{.columns = {{"Blocks", report::Table::Align::kLeft},
                                  {"Throughput"},
                                  {"Taken", report::Table::Align::kLeft}}};
  const auto row = [&choice](size_t block) {
    return std::pair(choice.throughputs[block], std::cmp_greater_equal(block, choice.first_block) &&
                                                    std::cmp_less(block, choice.end_block));
  };
  for (size_t first = 0, last = 0; first < choice.throughputs.size(); first = ++last) {
    while (last + 1 < choice.throughputs.size() && row(last + 1) == row(first)) ++last;
    const auto [throughput, taken] = row(first);
    table.rows.push_back({{first == last ? absl::StrCat(first) : absl::StrCat(first, "-", last),
                           fmt::format("{:.2f}", throughput), taken ? "yes" : ""}});
  }
  return table;
}

report::Document SwarmReport(const Model& model, const Joining& joining) {
  report::Document document{.title = absl::StrCat("A Petals server of ", model.name())};
  document.Add(report::Paragraph{JoiningSummary(joining), report::Tone::kGood});
  document.Add(ThroughputTable(joining.choice));
  if (joining.plan) {
    AddMemory(*joining.plan, document);
    AddLinks(*joining.plan, document);
    AddAssumptions(*joining.plan, document);
    AddLaunch(*joining.plan, document);
  }
  return document;
}

absl::StatusOr<Answer> AnswerSwarm(const Model* model, const SwarmArguments& arguments,
                                   Environment& /*environment*/) {
  const std::vector<Gpu>& gpus = arguments.machine.cards.gpus;
  if (!EngineOf(arguments.workload.engine.kind).traits().joins_swarm) {
    return BadInput("--swarm is for --engine {}", EngineKindName(SwarmEngine()));
  }
  if (gpus.empty() == !arguments.num_blocks) {
    return BadInput(
        "give the server's --gpu, for as many blocks as Petals would take, or else --num-blocks");
  }
  ASSIGN_OR_RETURN(const Inventory* inventory, model->inventory());

  const auto joining = std::make_shared<Joining>();
  int64_t num_blocks = arguments.num_blocks.value_or(0);
  if (!arguments.num_blocks) {
    ASSIGN_OR_RETURN(PlanResult plan, PlanServer(*model, arguments.workload, gpus));
    num_blocks = plan.num_blocks.value_or(0);
    if (num_blocks == 0)
      return BadInput("not one block fits on that GPU; `plan --engine petals` has the figures");
    joining->plan = std::move(plan);
  }
  ASSIGN_OR_RETURN(joining->choice,
                   ChooseSwarmBlocks(arguments.servers, inventory->num_blocks(), num_blocks));
  if (joining->plan) {
    // Petals takes one of the two flags.
    std::vector<std::string>& words = joining->plan->launch.arguments;
    if (const auto flag = std::ranges::find(words, "--num_blocks"); flag != words.end()) {
      flag[0] = "--block_indices";
      flag[1] = joining->Indices();
    }
  }
  const Answer answer{
      .to_json = [joining] { return SwarmJson(*joining); },
      .to_document = [joining, model = *model] { return SwarmReport(model, *joining); }};
  return joining->plan ? answer : WithAssumptions(ModelNotes(*model), answer);
}

}  // namespace

Question SwarmForm() {
  Options<SwarmArguments> options = {
      {{.name = "swarm",
        .type = OptionType::kJsonFile,
        .value_name = "FILE",
        .help = "The Petals servers that a new one joins"},
       ReadServers},
      Bind({.name = "num_blocks",
            .type = OptionType::kInteger,
            .value_name = "N",
            .help = "The blocks of the Petals server; as many as fit by default"},
           &SwarmArguments::num_blocks, Integer(1, kMaxBlocks))};
  Include(options, &SwarmArguments::machine, Machine::GpuOptions());
  Include(options, &SwarmArguments::workload,
          WorkloadOptionsWith({"gpus_per_node", "expert_parallel", "dp_attention"}));
  return {{.name = "a Petals server", .summary = "Joining a swarm, or with --engine petals"},
          std::move(options),
          AnswerSwarm};
}

}  // namespace blockfit
