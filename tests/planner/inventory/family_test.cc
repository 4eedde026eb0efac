#include "planner/spec/family.h"

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/inventory/inventory.h"
#include "planner/recipe/recipe.h"
#include "planner/spec/family_check.h"
#include "quant/base/embedded_file.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "tests/planner/inventory/inventory_of.h"
#include "tests/support/status.h"
#include "tools/examples/family/example.h"

namespace blockfit {
namespace {

absl::Status AddText(FamilyCatalog& catalog, std::string_view text) {
  ASSIGN_OR_RETURN(const JsonDocument file, JsonDocument::Parse(text, "family.json"));
  return catalog.Add(file);
}

// Adds "mine", a child of llama with these further members.
absl::Status AddMine(FamilyCatalog& catalog, std::string_view members) {
  return AddText(
      catalog,
      absl::StrCat(R"({"version": 1, "model_type": "mine", "parent": "llama", )", members, "}"));
}

TEST(FamilyTest, BuiltInOnesPassTheChecksOfAUsersFile) {
  for (const EmbeddedFile& file : BuiltInFiles(recipe::RecipeKind::kFamily)) {
    ASSERT_OK_AND_ASSIGN(const JsonDocument entry,
                         JsonDocument::Parse(file.text, std::string(file.name)));
    EXPECT_THAT(entry.root()["model_type"].String(), IsOkAndHolds(file.name));
    if (file.name == "decoder") {
      ASSERT_OK_AND_ASSIGN(const auto root, FindBuiltIn(recipe::RecipeKind::kFamily, file.name));
      EXPECT_OK(CheckFamily({.recipes = {root}}));
    } else {
      EXPECT_OK(FamilyCatalog().Add(entry));
    }
  }
}

TEST(FamilyTest, TheWorkedExampleSizesExaone) {
  FamilyCatalog catalog;
  ASSERT_OK(AddText(catalog, ExampleFamilies()[0].text));
  ASSERT_OK_AND_ASSIGN(const Inventory model, InventoryOf("exaone", R"(
      "hidden_size": 4096, "intermediate_size": 14336, "num_layers": 32, "num_attention_heads": 32,
      "num_key_value_heads": 8, "vocab_size": 102400)",
                                                          catalog));
  // Llama 3 8B, less 25,856 rows in each of the embedding and the head.
  EXPECT_EQ(CountParameters(model), 8'030'261'248 - 2 * 25'856 * 4096);
  EXPECT_EQ(model.BlockPrefix(3), "transformer.h.3.");
  EXPECT_EQ(TensorNamed(model.block(0).tensors, "mlp.c_fc_1.weight").outputs(), 14336);
  // A child of "decoder" has no dimensions to fall back on.
  EXPECT_THAT(InventoryOf("exaone", R"("hidden_size": 4096)", catalog), IsBadInput("vocab_size"));
}

TEST(FamilyTest, AFileCanAmendABuiltInFamily) {
  FamilyCatalog catalog;
  ASSERT_OK(AddText(catalog, R"({"version": 1, "model_type": "llama", "parent": "llama",
                                 "fixed": {"num_hidden_layers": 3}})"));
  EXPECT_EQ(InventoryOf("llama", R"("num_hidden_layers": 9)", catalog).value().num_blocks(), 3);
  EXPECT_EQ(catalog.ModelTypes().size(), FamilyCatalog().ModelTypes().size());
}

TEST(TraitsTest, AChildInheritsThemAndMayChangeThem) {
  FamilyCatalog catalog;
  ASSERT_OK(AddText(catalog, R"({"version": 1, "model_type": "mine", "parent": "mixtral",
      "traits": {"swarm_block": false, "sliding_pool": true}})"));
  ASSERT_OK_AND_ASSIGN(const Inventory mine, InventoryOf("mine", "", catalog));
  EXPECT_THAT(mine.traits, ::testing::UnorderedElementsAre("unstaged_tables", "sliding_pool"));
  EXPECT_EQ(mine.loader->renames, InventoryOf("mixtral").value().loader->renames);
  EXPECT_TRUE(mine.HasAnyTrait({{"swarm_block", "sliding_pool"}}));
  EXPECT_FALSE(mine.HasAnyTrait({{"swarm_block"}}));
  EXPECT_TRUE(InventoryOf("qwen2").value().HasAnyTrait({{"*"}}));
  EXPECT_FALSE(InventoryOf("kimi_k2").value().loader.has_value());
}

TEST(TraitsTest, AReplacementKeepsThoseOfItsModelType) {
  FamilyCatalog catalog;
  ASSERT_OK(AddText(catalog, R"({"version": 1, "model_type": "glm4", "parent": "llama"})"));
  EXPECT_THAT(InventoryOf("glm4", "", catalog).value().traits,
              ::testing::ElementsAre("overflows_float16"));
}

TEST(FamilyTest, SchedulesAndCasesReadTheFamilysOwnKeys) {
  FamilyCatalog catalog;
  ASSERT_OK(AddMine(catalog, R"(
      "defaults": {"global_every": 3, "sliding_window": 64},
      "schedule": {"layer": [{"type": "sliding_attention"},
                             {"type": "full_attention", "every": "global_every"}]},
      "cases": [{"when": {"layer_type": "full_attention"}, "fixed": {"num_key_value_heads": 2}}])"));
  ASSERT_OK_AND_ASSIGN(
      const Inventory model,
      InventoryOf("mine", R"("num_hidden_layers": 5, "global_every": 2)", catalog));
  EXPECT_THAT(model.schedule, ::testing::ElementsAre(0, 1, 0, 1, 0));
  EXPECT_EQ(model.block(0).attention->window, 64);
  EXPECT_EQ(model.block(0).attention->kv_heads, 32);
  EXPECT_EQ(model.block(1).attention->kv_heads, 2);
}

TEST(FamilyTest, AMisspeltKeyIsAnErrorAnywhere) {
  constexpr struct {
    std::string_view members, named;
  } kCases[] = {
      {R"("default": {})", "default"},
      {R"("defaults": {"hiden_size": 8})", "hidden_size"},
      {R"("fixed": {"qk_nrom": "shared"})", "qk_norm"},
      {R"("keys": {"head_dim": "d_head"})", "keys.head_dim"},
      {R"("names": {"self_atn": "attn"})", "self_atn"},
      {R"("schedule": {"layers": []})", "layers"},
      {R"("schedule": {"layer": [{"type": "none", "evry": 2}]})", "evry"},
      {R"("schedule": {"layer": [{"type": "none", "every": "perod"}]})", "perod"},
      {R"("cases": [{"when": {"mlp_bais": true}}])", "mlp_bais"},
      {R"("cases": [{"when": {"layer_type": "slidng_attention"}}])", "slidng_attention"},
      {R"("cases": [{"fixed": {}}])", "when"},
      {R"("tensors": {"gain": {"shape": ["hiden_size"]}})", "hiden_size"},
      {R"("tensors": {"gain": {"shap": [1]}})", "shap"},
      {R"("text": {"famly": "llama"})", "famly"},
      {R"("names": {"self_attn.gate_proj": "g"})", "self_attn.gate_proj"},
      {R"("sizes": {"head_dimm": "2 * hidden_size"})", "head_dimm"},
      {R"("sizes": {"head_dim": "2 * hiden_size"})", "hiden_size"},
      {R"("extend": {"atention": []})", "attention"},
      {R"("extend": {"block": [{"norm": "n", "shap": [1]}]})", "shape"},
      {R"("extend": {"block": [{"cache": {"kv_head": 1}}]})", "kv_heads"},
      {R"("traits": {"sliding_pol": true})", "sliding_pool"},
      {R"("loader": {"renam": []})", "rename"},
      {R"("loader": {"auto_class": "a; b"})", "auto_class"},
  };
  for (const auto& [members, named] : kCases) {
    FamilyCatalog catalog;
    const absl::Status status = AddMine(catalog, members);
    EXPECT_THAT(status, IsBadInput(std::string(named))) << members;
    EXPECT_THAT(status, IsBadInput("family.json")) << members;
  }
}

TEST(FamilyTest, NeedsAVersionAndAKnownParent) {
  FamilyCatalog catalog;
  EXPECT_THAT(AddText(catalog, R"({"model_type": "mine", "parent": "llama"})"),
              IsBadInput("version"));
  EXPECT_THAT(AddText(catalog, R"({"version": 1, "model_type": "mine"})"), IsBadInput("parent"));
  EXPECT_THAT(AddText(catalog, R"({"version": 1, "model_type": "mine", "parent": "mine"})"),
              FailsWith(absl::StatusCode::kNotFound, "parent"));
}

TEST(FamilyTest, APartWithoutItsSizesSaysWhichIsMissing) {
  FamilyCatalog catalog;
  ASSERT_OK(AddMine(catalog, R"("fixed": {"attention": "latent"})"));
  EXPECT_THAT(InventoryOf("mine", "", catalog), IsBadInput("kv_lora_rank"));
}

}  // namespace
}  // namespace blockfit
