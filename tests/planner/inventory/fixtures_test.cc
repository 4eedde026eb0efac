// Compares every family with what transformers or vLLM built from the same config. The fixtures
// come from tools/workshop/reference/models/make_fixtures.py and tools/workshop/oracle/families.py.

#include "tests/planner/inventory/fixtures.h"

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/inventory/inventory.h"
#include "planner/spec/build_inventory.h"
#include "planner/spec/family.h"
#include "quant/base/embedded_file.h"
#include "quant/base/json.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

// "name shape" to the number of such tensors, with "{}" for the numbers in names.
using Folded = std::map<std::string, int64_t>;

void Fold(std::string_view prefix, const std::vector<TensorSpec>& tensors, Folded& folded) {
  for (const TensorSpec& tensor : tensors) {
    std::vector<std::string> path = absl::StrSplit(absl::StrCat(prefix, tensor.name), '.');
    for (std::string& step : path) {
      if (absl::ascii_isdigit(step.front())) step = kCopyPlaceholder;
    }
    TensorShape shape = tensor.shape;
    if (tensor.stacked) shape.insert(shape.begin(), tensor.count);
    folded[absl::StrCat(absl::StrJoin(path, "."), " ", absl::StrJoin(shape, "x"))] +=
        tensor.stacked ? 1 : tensor.count;
  }
}

// What one side has and the other lacks.
std::vector<std::string> TensorDifferences(const Inventory& inventory, const JsonNode& expected) {
  Folded folded;
  Fold("", inventory.before_blocks, folded);
  Fold("", inventory.after_blocks, folded);
  for (const TowerInventory& tower : inventory.towers) Fold("", tower.tensors, folded);
  for (int i = 0; i < inventory.num_blocks(); ++i) {
    Fold(inventory.BlockPrefix(i), inventory.block(i).tensors, folded);
  }
  const auto members = expected.Members().value();
  for (const auto& [tensor, copies] : members) folded[std::string(tensor)] -= copies.Int().value();
  std::vector<std::string> differences;
  for (const auto& [tensor, surplus] : folded) {
    if (surplus != 0) differences.push_back(absl::StrCat(tensor, ": ", surplus));
  }
  return differences;
}

int64_t TokenElements(const std::optional<AttentionGeometry>& cache) {
  return cache && !cache->shares_kv ? cache->kv_heads * (cache->key_width + cache->value_width) : 0;
}

// Elements a token, window, convolution elements as transformers keeps them, and state elements.
std::string CacheRow(const BlockInventory& block) {
  std::array<int64_t, 4> row = {};
  if (block.attention && !block.attention->shares_kv) {
    row[0] = TokenElements(block.attention);
    row[1] = block.attention->window;
  }
  if (block.recurrent) {
    row[2] = block.recurrent->conv_channels * block.recurrent->conv_kernel;
    row[3] = block.recurrent->heads * block.recurrent->head_width * block.recurrent->state_width;
  }
  return absl::StrCat("[", absl::StrJoin(row, ","), "]");
}

template <typename Describe>
std::string ForEachBlock(const Inventory& inventory, Describe describe) {
  std::string list = "[";
  for (int i = 0; i < inventory.num_blocks(); ++i) {
    absl::StrAppend(&list, i > 0 ? "," : "", describe(inventory.block(i)));
  }
  return list + "]";
}

void CheckCase(const JsonNode& expected) {
  ASSERT_OK_AND_ASSIGN(const Inventory inventory, BuildInventory(expected["config"]));
  EXPECT_EQ(CountParameters(inventory), expected["parameters"].Int().value());
  if (expected["tensors"].present()) {
    EXPECT_EQ(absl::StrJoin(TensorDifferences(inventory, expected["tensors"]), "\n"), "");
  }
  const auto compare = [&](std::string_view key, auto describe) {
    if (!expected[key].present()) return;
    EXPECT_EQ(ForEachBlock(inventory, describe), expected[key].Serialize()) << key;
  };
  using Block = const BlockInventory&;
  compare("block_parameters", [](Block block) { return CountParameters(block.tensors); });
  compare("cache", CacheRow);
  compare("token_elements", [](Block block) { return TokenElements(block.attention); });
  compare("cross_cache", [](Block block) { return TokenElements(block.cross_attention); });
}

TEST(FixturesTest, EveryFamilyMatchesItsLibrary) {
  for (const EmbeddedFile& file : FamilyFixtures()) {
    ASSERT_OK_AND_ASSIGN(const JsonDocument cases,
                         JsonDocument::Parse(file.text, std::string(file.name)));
    ASSERT_GE(cases.root().size(), 2) << file.name;
    for (size_t i = 0; i < cases.root().size(); ++i) {
      SCOPED_TRACE(absl::StrCat(file.name, " case ", i));
      CheckCase(cases.root()[i]);
    }
  }
}

TEST(FixturesTest, EveryFamilyHasOne) {
  std::vector<std::string_view> covered;
  for (const EmbeddedFile& file : FamilyFixtures()) covered.push_back(file.name);
  // Neither library builds these by themselves, or as their checkpoints hold them.
  const std::set<std::string_view> unbuilt = absl::StrSplit(
      "baichuan deepseek_ref deepseek_vl_v2 gemma3n hunyuan internlm kimi_vl llama_bidirec "
      "minimax_m1 ouro phi3_v phi4mm qwen step3p5 xverse",
      ' ');
  for (const std::string_view type : FamilyCatalog().ModelTypes()) {
    // Text families are built inside their multimodal ones, and classes have tests of their own.
    const bool is_class = absl::StrContains(type, "For") || type.ends_with("Model");
    if (absl::StrContains(type, "_text") || is_class || unbuilt.contains(type)) continue;
    EXPECT_THAT(covered, ::testing::Contains(type));
  }
}

}  // namespace
}  // namespace blockfit
