#include "planner/place/swarm.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quant/base/errors.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

constexpr auto kStateNames = std::to_array<Named<ServerState>>({
    {"offline", ServerState::kOffline},
    {"joining", ServerState::kJoining},
    {"online", ServerState::kOnline},
});

absl::Status CheckServers(std::span<const SwarmServer> servers, int64_t total_blocks) {
  if (std::ssize(servers) > kMaxGpus) {
    return Error(absl::StatusCode::kOutOfRange, "{} servers are past the limit of {}",
                 FormatCount(std::ssize(servers)), FormatCount(kMaxGpus));
  }
  for (size_t i = 0; i < servers.size(); ++i) {
    const SwarmServer& server = servers[i];
    if (server.first_block < 0 || server.end_block <= server.first_block ||
        server.end_block > total_blocks) {
      return BadInput("servers[{}] has blocks {}:{}, which is not a range of the model's {}", i,
                      server.first_block, server.end_block, total_blocks);
    }
    if (!std::isfinite(server.throughput) || server.throughput < 0) {
      return BadInput("servers[{}] has throughput {}; it must be finite and not negative", i,
                      server.throughput);
    }
  }
  return absl::OkStatus();
}

std::vector<double> Throughputs(std::span<const SwarmServer> servers, int64_t total_blocks) {
  std::vector<const SwarmServer*> active;
  for (const SwarmServer& server : servers) {
    if (server.state != ServerState::kOffline) active.push_back(&server);
  }
  std::ranges::stable_sort(active, {}, &SwarmServer::peer_id);
  std::vector<double> throughputs(static_cast<size_t>(total_blocks));
  for (const SwarmServer* server : active) {
    for (double& sum : std::span(throughputs.begin() + server->first_block,
                                 throughputs.begin() + server->end_block)) {
      sum += server->throughput;
    }
  }
  return throughputs;
}

// Slides one sorted window along, where Petals sorts each afresh.
int64_t WeakestWindow(std::span<const double> throughputs, size_t width) {
  std::vector<double> window(throughputs.begin(),
                             throughputs.begin() + static_cast<ptrdiff_t>(width));
  std::ranges::sort(window);
  std::vector<double> weakest = window;
  size_t weakest_start = 0;
  for (size_t start = 1; start + width <= throughputs.size(); ++start) {
    window.erase(std::ranges::lower_bound(window, throughputs[start - 1]));
    const double entering = throughputs[start + width - 1];
    window.insert(std::ranges::upper_bound(window, entering), entering);
    if (window < weakest) {
      weakest = window;
      weakest_start = start;
    }
  }
  return static_cast<int64_t>(weakest_start);
}

absl::StatusOr<SwarmServer> ReadServer(const JsonNode& node) {
  RETURN_IF_ERROR(node.CheckKeys({"peer_id", "start_block", "end_block", "throughput", "state"}));
  SwarmServer server;
  ASSIGN_OR_RETURN(server.peer_id, node["peer_id"].StringOr(""));
  ASSIGN_OR_RETURN(server.first_block, node["start_block"].Int(0, kMaxBlocks - 1));
  ASSIGN_OR_RETURN(server.end_block, node["end_block"].Int(server.first_block + 1, kMaxBlocks));
  ASSIGN_OR_RETURN(server.throughput, node["throughput"].Double());
  if (node["state"].present()) {
    ASSIGN_OR_RETURN(server.state, node["state"].Parse([](std::string_view text) {
      return ParseName(kStateNames, "state", text);
    }));
  }
  return server;
}

}  // namespace

absl::StatusOr<SwarmChoice> ChooseSwarmBlocks(std::span<const SwarmServer> servers,
                                              int64_t total_blocks, int64_t num_blocks) {
  if (total_blocks > kMaxBlocks) {
    return Error(absl::StatusCode::kOutOfRange, "{} blocks are past the limit of {}", total_blocks,
                 kMaxBlocks);
  }
  if (num_blocks < 1 || num_blocks > total_blocks) {
    return BadInput("a server cannot take {} of the model's {} blocks", num_blocks, total_blocks);
  }
  RETURN_IF_ERROR(CheckServers(servers, total_blocks));
  SwarmChoice choice{.throughputs = Throughputs(servers, total_blocks)};
  choice.first_block = WeakestWindow(choice.throughputs, static_cast<size_t>(num_blocks));
  choice.end_block = choice.first_block + num_blocks;
  return choice;
}

absl::StatusOr<std::vector<SwarmServer>> ReadSwarm(const JsonNode& file) {
  RETURN_IF_ERROR(file.Version(1).status());
  RETURN_IF_ERROR(file.CheckKeys({"version", "servers"}));
  ASSIGN_OR_RETURN(const std::vector<JsonNode> nodes, file["servers"].Items());
  std::vector<SwarmServer> servers;
  for (const JsonNode& node : nodes) {
    ASSIGN_OR_RETURN(servers.emplace_back(), ReadServer(node));
  }
  return servers;
}

}  // namespace blockfit
