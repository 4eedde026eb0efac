// The recipe language, as a user's family meets it.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/inventory/inventory.h"
#include "planner/spec/family.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "tests/planner/inventory/inventory_of.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::Not;

// A child of llama with these further members, for a config with these keys.
absl::StatusOr<Inventory> LlamaWith(std::string_view members, std::string_view keys = "") {
  const std::string text =
      absl::StrCat(R"({"version": 1, "model_type": "mine", "parent": "llama", )", members, "}");
  ASSIGN_OR_RETURN(const JsonDocument file, JsonDocument::Parse(text, "family.json"));
  FamilyCatalog catalog;
  RETURN_IF_ERROR(catalog.Add(file));
  return InventoryOf("mine", keys, catalog);
}

absl::StatusOr<Inventory> BlockWith(std::string_view modules) {
  return LlamaWith(absl::StrCat(R"("extend": {"block": [)", modules, "]}"));
}

absl::StatusOr<int64_t> ValueOf(std::string_view formula) {
  ASSIGN_OR_RETURN(const Inventory model, LlamaWith(absl::StrCat(R"json(
      "defaults": {"unset": null, "zero": 0, "off": false, "on": true, "ratio": 1.5, "list": [3, 5],
                   "word": "yes"},
      "sizes": {"all": "unset + zero + off + on + ratio + list + word"},
      "extend": {"block": [{"parameter": "never", "if": false, "shape": ["all"]},
                           {"parameter": "p", "shape": ["100 + ()json",
                                                                 formula, ")\"]}]}")));
  return TensorNamed(model.block(0).tensors, "p").shape[0] - 100;
}

// The expected values are Python's, with // for /.
TEST(FormulaTest, ReadsLikePython) {
  constexpr struct {
    std::string_view formula;
    int64_t value;
  } kCases[] = {{"2 + 3 * 4 - 7 / 2", 11},
                {"20 - 5 - 3", 12},
                {"17 % 5 * 2", 4},
                {"min(3, 2) + max(3, 9)", 11},
                {"unset or off or 7", 7},
                {"list[1] or 7", 5},
                {"1 if zero else 2 if on else 3", 2},
                {"not 1 == 2 and 3 >= 3", 1},
                {"(2 < 2) + (2 <= 2) + (3 > 2) + (2 != 2)", 2},
                {"word == 'yes' and word != 'no'", 1},
                {"count(unset) + count(zero) + len(list)", 2},
                {"is_set(zero) + is_set(unset) + is_list(list)", 2},
                {"scale(ratio, 5)", 7},
                {"pow(2, 5) + pow(7, 0)", 33},
                {"position(list, 5) + position(list, 4) + position(unset, 1)", 2},
                {"sum_of_primes(8, 3)", 11 + 13 + 17},
                {"unset if off else on + 1", 2}};
  for (const auto& [formula, value] : kCases) {
    EXPECT_THAT(ValueOf(formula), IsOkAndHolds(value)) << formula;
  }
}

TEST(FormulaTest, SaysWhatIsWrong) {
  for (const std::string_view formula :
       {"1 if on", "min(1)", "'a' == word", "word == 'a", "2 ** 3"}) {
    EXPECT_THAT(ValueOf(formula), IsBadInput("not a valid formula")) << formula;
  }
  EXPECT_THAT(ValueOf("unset + 1"), IsBadInput("config.json: unset is missing"));
  EXPECT_THAT(ValueOf("list[2]"), IsBadInput("list[2] is missing"));
  EXPECT_THAT(ValueOf("1 % 0"), IsBadInput("divides by zero"));
  EXPECT_THAT(ValueOf("pow(9, 60)"), IsBadInput("overflows"));
  EXPECT_THAT(ValueOf("position(word, 1)"), IsBadInput("a list of numbers"));
  EXPECT_THAT(ValueOf("sum_of_primes(200000000, 99999)"), IsBadInput("steps"));
}

TEST(RecipeTest, AnExtensionRunsInsideItsPart) {
  ASSERT_OK_AND_ASSIGN(const Inventory model, LlamaWith(R"(
      "names": {"self_attn": "attn"},
      "extend": {"head_attention": [{"linear": "gate", "shape": ["kv_heads * key_width", "width"],
                                     "split": "outputs", "groups": "kv_heads"}]})",
                                                        R"("num_key_value_heads": 8)"));
  const TensorSpec gate = TensorNamed(model.block(0).tensors, "attn.gate.weight");
  EXPECT_THAT(gate.shape, ElementsAre(1024, 4096));
  EXPECT_EQ(gate.role, TensorRole::kAttention);
  EXPECT_EQ(gate.shard_axis, 0);
  EXPECT_EQ(gate.grouped_extent, 1024);
}

TEST(RecipeTest, AnExtensionDropsAndReshapes) {
  ASSERT_OK_AND_ASSIGN(const Inventory model, BlockWith(R"(
      {"drop": "mlp"}, {"norm": "input_layernorm", "shape": [2, "width"]})"));
  const std::vector<TensorSpec>& tensors = model.block(0).tensors;
  EXPECT_THAT(tensors, Each(Field(&TensorSpec::name, Not(HasSubstr("mlp")))));
  EXPECT_EQ(CountParameters(tensors), 4 * 4096 * 4096 + 3 * 4096);
}

TEST(RecipeTest, AFamilyMayReplaceAPartAndDescribeItsCache) {
  ASSERT_OK_AND_ASSIGN(const Inventory model, LlamaWith(R"("parts": {"attention": [
      {"attention": ["qkv", "out"], "kv": 64},
      {"cache": {"query_heads": 64, "kv_heads": 1, "key_width": 64, "value_width": 64}}]})"));
  EXPECT_EQ(TensorNamed(model.block(0).tensors, "qkv.weight").outputs(), 4096 + 128);
  EXPECT_EQ(model.block(0).attention->kv_heads, 1);
}

TEST(RecipeTest, ATowerMayUseAPartOfTextModels) {
  ASSERT_OK_AND_ASSIGN(const Inventory model, LlamaWith(R"("towers": [{
      "sizes": {"width": 8}, "fixed": {"mlp": "gated"},
      "encoder": [{"use": "mlp", "let": {"mlp_width": 24, "biased": false}}]}])"));
  EXPECT_EQ(CountParameters(model.towers.at(0).tensors), 3 * 8 * 24);
}

TEST(RecipeTest, ASizeReplacesTheSettingThatItReads) {
  ASSERT_OK_AND_ASSIGN(const Inventory model,
                       LlamaWith(R"("sizes": {"num_hidden_layers": "2 * num_hidden_layers"})",
                                 R"("num_hidden_layers": 3)"));
  EXPECT_EQ(model.num_blocks(), 6);
}

TEST(RecipeTest, LayersDifferByTheirPerLayerValues) {
  ASSERT_OK_AND_ASSIGN(const Inventory model,
                       LlamaWith(R"(
      "per_layer": {"first": "layer == 0", "num_key_value_heads": "num_key_value_heads[layer]"},
      "cases": [{"when": {"first": true}, "norms": ["entry"]}])",
                                 R"("num_hidden_layers": 4, "num_key_value_heads": [2, 2, 4, 2])"));
  EXPECT_THAT(model.schedule, ElementsAre(0, 1, 2, 1));
  EXPECT_EQ(model.block(2).attention->kv_heads, 4);
  EXPECT_THAT(model.block(0).tensors, Contains(Field(&TensorSpec::name, "entry.weight")));
}

TEST(RecipeTest, CopiesThatDifferAreNumberedOneByOne) {
  ASSERT_OK_AND_ASSIGN(const Inventory model, BlockWith(R"json(
      {"in": "stages", "repeat": 2, "each": "i", "index": "i + 1", "modules": [
        {"in": "units", "repeat": 3, "modules": [{"parameter": "p", "shape": ["8 / pow(2, i)"]}]}]})json"));
  const TensorSpec second = TensorNamed(model.block(0).tensors, "stages.2.units.{}.p");
  EXPECT_THAT(second.shape, ElementsAre(4));
  EXPECT_EQ(second.count, 3);
}

TEST(RecipeTest, WhatThePlannerCouldNotUseIsRefused) {
  constexpr struct {
    std::string_view modules, named;
  } kCases[] = {{R"({"cache": {"kv_heads": 0}})", "lacks a size"},
                {R"({"cache": {"key_width": "0 - 1"}})", "negative"},
                {R"({"cache": {"key_width": 36028797018963968}})", "overflows"},
                {R"({"widths": {"experts_per_token": 2}})", "disagree"},
                {R"({"norm": "n", "split": 1})", "no such axis"},
                {R"({"norm": "n", "split": 0, "grouped": 8})", "groups"},
                {R"({"stacked": "s", "shape": [3, 3], "fused": 2})", "halves"},
                {R"({"cache": {"caches": 0}})", "lacks a size"},
                {R"({"cross_cache": {"encoder_tokens": 9}})", "lacks a size"},
                {R"({"modules": [], "each": "i"})", "repeat"},
                {R"({"modules": [], "each": "i", "repeat": 99999999999})", "steps"},
                {R"({"use": "blok"})", "no such part"},
                {R"({"use": "block"})", "uses itself"},
                {R"({"require": "width < 8", "blame": "hidden_size", "else": "{width} is wide"})",
                 "4096 is wide"}};
  for (const auto& [modules, named] : kCases) {
    EXPECT_THAT(BlockWith(modules), IsBadInput(std::string(named))) << modules;
  }
}

}  // namespace
}  // namespace blockfit
