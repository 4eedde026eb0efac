// fixtures_test.cc compares the shapes of the built-in towers with transformers'.

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/inventory/inventory.h"
#include "planner/recipe/recipe.h"
#include "planner/spec/family.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "tests/planner/inventory/inventory_of.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

absl::StatusOr<std::vector<TowerInventory>> Build(std::string_view tower,
                                                  std::string_view config = "{}") {
  ASSIGN_OR_RETURN(
      const JsonDocument family,
      JsonDocument::Parse(absl::StrCat(R"({"version": 1, "model_type": "mine", "parent": "llama",
                                           "fixed": {"hidden_size": 100, "num_attention_heads": 1},
                                           "towers": [)",
                                       tower, "]}"),
                          "family.json"));
  FamilyCatalog catalog;
  RETURN_IF_ERROR(catalog.Add(family));
  ASSIGN_OR_RETURN(const Inventory model,
                   InventoryOf("mine", config.substr(1, config.size() - 2), catalog));
  return model.towers;
}

std::vector<std::string> Describe(const TowerInventory& tower) {
  std::vector<std::string> lines;
  lines.reserve(tower.tensors.size());
  for (const TensorSpec& tensor : tower.tensors) {
    lines.push_back(absl::StrCat(tensor.count, " ", tensor.name, " ",
                                 absl::StrJoin(tensor.shape, "x"),
                                 tensor.shard_axis ? absl::StrCat(" /", *tensor.shard_axis) : ""));
  }
  return lines;
}

std::string WithShape(std::string_view formula) {
  return absl::StrCat(
      R"({"sizes": {"loop": "back + 1", "back": "loop"}, "encoder": [{"parameter": "p", "shape": [")",
      formula, R"("]}]})");
}

TEST(Towers, EveryBuiltInOneHoldsTensorsAtItsDefaults) {
  for (const EmbeddedFile& file : BuiltInFiles(recipe::RecipeKind::kTower)) {
    if (file.name == "audio_frames") continue;  // It only names its children's dimensions.
    // The last two sections have keys without a default.
    const auto towers = Build(absl::StrCat("\"", file.name, "\""), R"({
        "architectures": ["MineForConditionalGeneration"], "intermediate_size": 200,
        "vision_config": {"hidden_size": 768}, "audio_config": {},
        "talker_config": {"text_config": {"shared_expert_intermediate_size": 8}},
        "vision_encoder": {"hidden_size": 8, "intermediate_size": 8, "patch_size": 2,
                           "num_attention_heads": 1, "num_hidden_layers": 1}})");
    ASSERT_OK(towers) << file.name;
    EXPECT_GT(CountParameters(towers->at(0).tensors), 0) << file.name;
  }
}

TEST(Towers, AReplicatedOneIsNotSplit) {
  ASSERT_OK_AND_ASSIGN(const auto towers, Build(R"({"fixed": {"replicated": true},
      "sizes": {"width": 8}, "encoder": [{"mlp": ["up", "down"], "inner": 16}]})"));
  EXPECT_THAT(Describe(towers.at(0)), ElementsAre("1 up.weight 16x8", "1 down.weight 8x16"));
}

TEST(Towers, ClipAtItsDefaultsIsThePublishedVitB32) {
  ASSERT_OK_AND_ASSIGN(const auto towers, Build(R"("clip_vision_model")"));
  EXPECT_EQ(CountParameters(towers.at(0).tensors), 87'456'000);
}

TEST(Towers, AUsersTowerReadsTheConfigThenItsDefaults) {
  ASSERT_OK_AND_ASSIGN(
      const auto towers,
      Build(R"json({
      "defaults": {"dim": 1, "depth": 3, "biased": false},
      "sizes": {"width": "dim"}, "prefix": "eye.",
      "encoder": [{"in": "layers", "repeat": "depth", "modules": [
        {"attention": ["qkv", "out"], "bias": "biased"},
        {"norm": "absent", "if": "len(top.taps) - 2"}]}],
      "projector": [{"linear": "join", "shape": ["text_hidden_size", "(width + 1) / 2 * top.taps[1]"]}]
    })json",
            R"({"vision_config": {"dim": 8.0, "depth": null, "biased": true}, "taps": [1, 5]})"));
  EXPECT_THAT(Describe(towers.at(0)),
              ElementsAre("3 eye.layers.{}.qkv.weight 24x8 /0", "3 eye.layers.{}.qkv.bias 24 /0",
                          "3 eye.layers.{}.out.weight 8x8 /1", "3 eye.layers.{}.out.bias 8",
                          "1 join.weight 100x20"));
}

TEST(Towers, AnOptionalOneNeedsItsSection) {
  EXPECT_THAT(Build(R"("gemma4_audio")", R"({"audio_config": null})"), IsOkAndHolds(IsEmpty()));
}

TEST(Towers, BadConfigsNameTheKey) {
  const auto with = [](std::string_view vision) {
    return Build(R"("llava")", absl::StrCat(R"({"vision_config": )", vision, "}")).status();
  };
  EXPECT_THAT(with(R"({"patch_size": 0})"), IsBadInput("config.json: vision_config.patch_size"));
  EXPECT_THAT(with(R"({"num_hidden_layers": 5000})"), IsBadInput("4,096"));
  EXPECT_THAT(with(R"({"image_size": 268435456, "patch_size": 1})"), IsBadInput("image_size"));
  EXPECT_THAT(with("7"), IsBadInput("vision_config"));
  EXPECT_THAT(with(R"({"model_type": "dinov2"})"),
              FailsWith(absl::StatusCode::kUnimplemented, "siglip_vision_model"));
  EXPECT_THAT(Build(R"("gemma3n_vision")", R"({"vision_config": {"architecture": "vit"}})"),
              FailsWith(absl::StatusCode::kUnimplemented, "vision_config.architecture"));
}

TEST(Towers, BadEntriesNameTheFault) {
  EXPECT_THAT(Build(R"("lava")"), IsBadInput("llava"));
  EXPECT_THAT(Build(R"({"encodr": []})"), IsBadInput("encodr"));
  EXPECT_THAT(Build(R"({"encoder": [{"norm": "n", "bais": true}]})"), IsBadInput("bais"));
  EXPECT_THAT(Build(R"({"encoder": [{"linear": "l", "shape": [2]}]})"), IsBadInput("outputs"));
  EXPECT_THAT(Build(WithShape("2 +")), IsBadInput("not a valid formula"));
  EXPECT_THAT(Build(WithShape("2 2")), IsBadInput("not a valid formula"));
  EXPECT_THAT(Build(WithShape("2 / 0")), IsBadInput("zero"));
  EXPECT_THAT(Build(WithShape("1 - 1")), IsBadInput("empty"));
  EXPECT_THAT(Build(WithShape("loop")), IsBadInput("refers to itself"));
  EXPECT_THAT(Build(WithShape(std::string(100'000, '('))), IsBadInput("nested too deeply"));
}

TEST(Towers, NestedGroupsCannotMultiplyWithoutEnd) {
  std::string modules = "[]";
  for (int level = 0; level < 25; ++level) {
    modules = absl::StrCat(R"([{"in": ["a", "b", "c"], "modules": )", modules, "}]");
  }
  EXPECT_THAT(Build(absl::StrCat(R"({"encoder": )", modules, "}")), IsBadInput("at most"));
}

}  // namespace
}  // namespace blockfit
