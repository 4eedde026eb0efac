#include "planner/engine/petals/server.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "fmt/format.h"
#include "planner/engine/launch.h"
#include "planner/footprint/budget.h"
#include "quant/base/checked.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

// Petals keeps 2 GiB a device for backward passes at BLOOM-176B's width, and scales that.
constexpr double kAutogradBytes = 2.0 * kGiB;
constexpr double kAutogradWidth = 14336;
constexpr BudgetTerm kAutogradTerm = {"activations", "Activations", BudgetPart::kActivations};

// The budget of a server, over all its devices.
struct Server {
  int64_t cache_tokens = 0;
  int64_t cache_bytes = 0;  // Of each block.
  int64_t block_bytes = 0;
  double autograd_bytes = 0;
  int64_t blocks = 0;
  int64_t blocks_that_fit = 0;  // `blocks` too, unless the request gives those.
};

absl::StatusOr<Server> BudgetServer(const Setup& setup) {
  const Inventory& inventory = *setup.inventory;
  const int64_t groups = inventory.petals_attention_groups;
  Server server;
  server.cache_tokens = setup.request->cache_tokens.value_or(groups > 1 ? 16384 : 4096);
  ASSIGN_OR_RETURN(server.cache_bytes, (Checked(2) * inventory.hidden_size * server.cache_tokens /
                                        groups * DtypeBytes(setup.settings.dtype))
                                           .Value("a block's cache"));
  ASSIGN_OR_RETURN(const std::optional<BlockBudget> budget,
                   PetalsBudget(setup.footprint, setup.footprint.block(0)));
  if (!budget || server.cache_bytes > kMaxGpuBytes) {
    return BadInput("Petals has no budget for a block with these weights and this cache");
  }
  server.block_bytes = budget->memory;

  // In Petals' order of operations, so that the floor falls where its own does.
  const auto devices = static_cast<double>(setup.settings.tp);
  const double total = static_cast<double>(setup.stage_gpu(0).memory_bytes -
                                           setup.Reserved(setup.stage_gpu(0)).bytes -
                                           setup.request->extra_weight_bytes) *
                       devices;
  server.autograd_bytes =
      kAutogradBytes * devices / kAutogradWidth * static_cast<double>(inventory.hidden_size);
  const double blocks = std::floor(
      (total - server.autograd_bytes) /
      static_cast<double>(std::max<int64_t>(server.block_bytes + server.cache_bytes, 1)));
  server.blocks_that_fit =
      static_cast<int64_t>(std::clamp<double>(blocks, 0, inventory.num_blocks()));
  server.blocks = setup.request->num_blocks.value_or(server.blocks_that_fit);
  if (server.blocks > inventory.num_blocks()) {
    return BadInput("num-blocks {} is more than the model's {}", server.blocks,
                    FormatCount(inventory.num_blocks(), "block"));
  }
  return server;
}

// One device. A server that has room for no block is shown with the one that it needs.
RankBudget DeviceBudget(const Setup& setup, const Server& server) {
  const int64_t devices = setup.settings.tp;
  const int64_t blocks = std::max<int64_t>(server.blocks, 1);
  const double autograd =
      std::min<double>(server.autograd_bytes / static_cast<double>(devices), kMaxGpuBytes);
  return SumLines(setup.stage_gpu(0), 0, blocks,
                  {{&kWeightsTerm, CeilDiv(blocks * server.block_bytes, devices)},
                   {&kExtraWeightsTerm, setup.request->extra_weight_bytes},
                   {&kAutogradTerm, static_cast<int64_t>(autograd)},
                   {&kCacheTerm, CeilDiv(blocks * server.cache_bytes, devices)},
                   setup.Reserved(setup.stage_gpu(0))});
}

// A session reserves its full length in the cache when it opens.
double MeanLength(const Setup& setup) {
  if (setup.request->lengths.empty()) return static_cast<double>(setup.settings.context);
  double mean = 0;
  for (const LengthShare& part : setup.request->lengths) {
    mean += part.share * static_cast<double>(part.tokens);
  }
  return mean;
}

LaunchCommand PetalsCommand(const Setup& setup, int64_t blocks, int64_t cache_tokens) {
  CommandWriter command(
      {"python", "-m", "petals.cli.run_server", ModelArgument(*setup.model, IsGguf(*setup.model))});
  if (blocks > 0) command.Flag("--num_blocks", blocks);
  command.Flag("--quant_type", setup.settings.quant);
  command.Flag("--torch_dtype", DtypeName(setup.settings.dtype));
  command.Flag("--attn_cache_tokens", cache_tokens);
  command.Flag("--inference_max_length", setup.settings.context);
  if (setup.settings.tp > 1) {
    command.Word("--tensor_parallel_devices");
    for (int64_t device = 0; device < setup.settings.tp; ++device) {
      command.Word(absl::StrCat("cuda:", device));
    }
  }
  return std::move(command).Finish(setup);
}

}  // namespace

absl::StatusOr<PlanResult> PlanPetalsServer(const Setup& setup, const PetalsRules& rules) {
  ASSIGN_OR_RETURN(const Server server, BudgetServer(setup));
  const Inventory& inventory = *setup.inventory;
  const PlanSettings& settings = setup.settings;
  const bool loads = server.blocks > 0 && server.blocks <= server.blocks_that_fit;
  const int64_t tokens = loads ? server.cache_tokens : 0;
  const auto sessions =
      static_cast<int64_t>(static_cast<double>(tokens) / MeanLength(setup) + 1e-9);

  PlanResult result;
  result.settings = settings;
  result.settings.utilization = 1;
  result.settings.max_seqs = std::min(server.cache_tokens, kMaxConcurrency);
  result.num_blocks = server.blocks;
  result.link_elements = inventory.hidden_size;
  result.kv_tokens = tokens;
  result.max_concurrency = static_cast<double>(tokens) / static_cast<double>(settings.context);
  result.users = tokens >= settings.context ? sessions * settings.replicas : 0;
  result.users_low = result.users;
  result.users_high = result.users;
  result.model_max_context = inventory.max_context;
  result.max_context = std::min(tokens / CeilDiv(settings.concurrency, settings.replicas),
                                inventory.max_context.value_or(kMaxContextTokens));
  result.ranks = {DeviceBudget(setup, server)};
  result.cache = {.pages = tokens,
                  .page_bytes = result.ranks[0].cache_bytes / server.cache_tokens,
                  .max_requests = result.settings.max_seqs,
                  .groups = {{.layers = server.blocks}}};
  result.verdict = result.users >= settings.concurrency ? Verdict::kFits : Verdict::kNo;
  result.binding = loads ? Binding::kCache : Binding::kWeights;
  if (server.blocks > server.blocks_that_fit) {
    result.warnings.push_back(fmt::format("The server is given {}, and has room for {}.",
                                          FormatCount(server.blocks, "block"),
                                          server.blocks_that_fit));
  }
  if (!inventory.HasAnyTrait(rules.families)) {
    result.verdict = Verdict::kNo;
    result.binding = Binding::kStartup;
    result.warnings.push_back(fmt::format("Petals has no block for {}; it serves {}.",
                                          inventory.model_type, rules.family_names));
  }
  result.assumptions.emplace_back("These are Petals' own flat budgets, not the bytes in memory.");
  if (server.blocks > 0 && server.blocks < inventory.num_blocks()) {
    result.assumptions.push_back(
        fmt::format("The rest of the swarm holds the other blocks: {} such servers cover all {}.",
                    CeilDiv(inventory.num_blocks(), server.blocks), inventory.num_blocks()));
  }
  result.launch = PetalsCommand(setup, server.blocks, server.cache_tokens);
  return result;
}

}  // namespace blockfit
