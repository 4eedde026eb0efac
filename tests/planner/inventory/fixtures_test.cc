// Compares every family with what transformers built from the same config. The fixtures come from
// tools/workshop/reference/models/make_fixtures.py.

#include "tests/planner/inventory/fixtures.h"

#include <array>
#include <cstdint>
#include <map>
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

// Elements a token, window, convolution elements as transformers keeps them, and state elements.
std::string CacheRow(const BlockInventory& block) {
  std::array<int64_t, 4> row = {};
  if (block.attention && !block.attention->shares_kv) {
    row[0] =
        block.attention->kv_heads * (block.attention->key_width + block.attention->value_width);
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
  if (!expected["tensors"].present()) return;
  EXPECT_EQ(absl::StrJoin(TensorDifferences(inventory, expected["tensors"]), "\n"), "");
  const auto parameters = [](const BlockInventory& block) {
    return CountParameters(block.tensors);
  };
  EXPECT_EQ(ForEachBlock(inventory, parameters), expected["block_parameters"].Serialize());
  if (expected["cache"].present()) {
    EXPECT_EQ(ForEachBlock(inventory, CacheRow), expected["cache"].Serialize());
  }
}

TEST(FixturesTest, EveryFamilyMatchesTransformers) {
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
  for (const std::string_view type : FamilyCatalog().ModelTypes()) {
    // Text families are built inside their multimodal ones. transformers cannot build the
    // other two by itself.
    if (absl::StrContains(type, "_text") || type == "kimi_vl" || type == "gemma3n") continue;
    EXPECT_THAT(covered, ::testing::Contains(type));
  }
}

}  // namespace
}  // namespace blockfit
