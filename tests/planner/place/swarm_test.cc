#include "planner/place/swarm.h"

#include <algorithm>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "quant/base/json.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

absl::StatusOr<int64_t> StartIn(std::string_view servers, int64_t total_blocks,
                                int64_t num_blocks) {
  ASSIGN_OR_RETURN(const JsonDocument file, JsonDocument::Parse(R"({"version": 1, "servers": [)" +
                                                                    std::string(servers) + "]}",
                                                                "swarm.json"));
  ASSIGN_OR_RETURN(const std::vector<SwarmServer> swarm, ReadSwarm(file.root()));
  ASSIGN_OR_RETURN(const SwarmChoice choice, ChooseSwarmBlocks(swarm, total_blocks, num_blocks));
  return choice.first_block;
}

TEST(Swarm, CountsJoiningServersButNotOfflineOnes) {
  EXPECT_THAT(StartIn("", 6, 2), IsOkAndHolds(0));
  EXPECT_THAT(StartIn(R"({"start_block": 0, "end_block": 3, "throughput": 2, "state": "JOINING"},
                         {"start_block": 3, "end_block": 5, "throughput": 9, "state": "offline"})",
                      6, 2),
              IsOkAndHolds(3));
}

TEST(Swarm, TheWorstBlockDecidesAndNotTheSum) {
  EXPECT_THAT(StartIn(R"({"start_block": 0, "end_block": 4, "throughput": 3},
                         {"start_block": 3, "end_block": 4, "throughput": 50},
                         {"start_block": 4, "end_block": 5, "throughput": 2})",
                      5, 2),
              IsOkAndHolds(3));
}

// In doubles, 0.1 + 0.2 + 0.3 is above 0.6 and 0.3 + 0.2 + 0.1 is not.
TEST(Swarm, AddsInTheOrderOfPeerIds) {
  std::vector<SwarmServer> servers = {
      {"a", 0, 1, 0.1}, {"b", 0, 1, 0.2}, {"c", 0, 1, 0.3}, {"d", 1, 2, 0.6}};
  EXPECT_EQ(ChooseSwarmBlocks(servers, 2, 1)->first_block, 1);
  std::swap(servers[0].peer_id, servers[2].peer_id);
  EXPECT_EQ(ChooseSwarmBlocks(servers, 2, 1)->first_block, 0);
}

TEST(Swarm, EqualsSortingEveryWindow) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&random](int64_t end) { return static_cast<int64_t>(random()) % end; };
    std::vector<SwarmServer> servers(10);
    for (SwarmServer& server : servers) {
      server.first_block = below(20);
      server.end_block = server.first_block + 1 + below(20 - server.first_block);
      server.throughput = static_cast<double>(below(3));
    }
    const int64_t width = 1 + below(20);
    ASSERT_OK_AND_ASSIGN(const SwarmChoice choice, ChooseSwarmBlocks(servers, 20, width));
    std::vector<std::pair<std::vector<double>, int64_t>> windows;
    for (int64_t start = 0; start + width <= 20; ++start) {
      const auto first = choice.throughputs.begin() + start;
      std::ranges::sort(windows.emplace_back(std::vector(first, first + width), start).first);
    }
    EXPECT_EQ(choice.first_block, std::ranges::min(windows).second) << seed;
  }
}

TEST(Swarm, NamesWhatIsWrong) {
  EXPECT_THAT(StartIn("", 4, 5), IsBadInput("5 of the model's 4 blocks"));
  EXPECT_THAT(StartIn(R"({"start_block": 0, "end_block": 9, "throughput": 1})", 4, 2),
              IsBadInput("servers[0] has blocks 0:9"));
  EXPECT_THAT(StartIn(R"({"start_block": 0, "end_block": 2, "throughput": Infinity})", 4, 2),
              IsBadInput("finite"));
  EXPECT_THAT(StartIn(R"({"start_block": 0, "end_block": 2, "througput": 1})", 4, 2),
              IsBadInput("throughput"));
}

}  // namespace
}  // namespace blockfit
