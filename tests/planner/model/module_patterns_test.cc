#include "planner/model/module_patterns.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using enum PatternSyntax;

struct Case {
  PatternSyntax syntax;
  std::string_view pattern;
  std::string_view module;
  bool matches;
};

constexpr Case kCases[] = {
    {kPath, "gate", "model.layers.3.mlp.gate", true},
    {kPath, "gate", "model.layers.3.mlp.gate_proj", false},
    {kPath, "self_attn", "model.layers.3.self_attn.q_proj", true},
    {kPath, "model.layers.1", "model.layers.10.mlp.up_proj", false},
    {kPath, "model.layers.1.", "model.layers.1.mlp.up_proj", true},
    {kPath, "lm_head.weight", "language_model.lm_head", true},
    {kPath, "model.layers.*.self_attn", "model.layers.12.self_attn.o_proj", true},
    {kPath, "model.layers.*.self_attn", "model.layers.12.mlp.up_proj", false},
    {kPath, ".*mlp.*", "model.layers.12.mlp.up_proj", true},
    {kPath, R"(model\.layers\.[01]\.)", "model.layers.1.mlp.up_proj", true},
    // Versions of transformers wrap the same modules differently.
    {kPath, "model.vision_tower", "vision_tower.transformer.layers.0.attention.q_proj", true},
    {kPath, "model.layers.0", "vision_model.model.layers.0.mlp.fc1", false},
    {kGlob, "model.language_model.layers.0.mlp", "language_model.model.layers.0.mlp.up_proj", true},
    {kGlob, "model.vision_tower.encoder", "vision_tower.vision_model.encoder.layers.0.mlp.fc1",
     true},
    {kPath, "language_model", "model.language_model.layers.0.mlp.up_proj", true},
    {kPath, "language_model", "model.visual.blocks.0.attn.qkv", false},
    {kGlob, "model.language_model.*", "model.language_model.layers.0.mlp.up_proj", true},
    {kGlob, "model.language_model*", "model.language_model.layers.0.mlp.up_proj", true},
    {kGlob, "model.language_model*", "model.visual.blocks.0.attn.qkv", false},
    {kGlob, "model.layers.1*", "model.layers.10.mlp.up_proj", true},
    {kGlob, "model.layers.1.*", "model.layers.10.mlp.up_proj", false},
    {kGlob, "*lm_head*", "lm_head", true},
    {kGlob, "*", "lm_head", true},
    {kGlob, "mlp", "model.layers.0.mlp.up_proj", false},
    {kSubstring, "in_proj", "model.layers.0.linear_attn.in_proj_a", true},
    {kRegex, ".*mlp.gate$", "model.layers.0.mlp.gate_proj", false},
    {kRegex, "layers", "model.layers.0.mlp.gate_proj", false},
    {kRegex, R"(^model\.layers\.(?:0|1)\.mlp\.up_proj\Z)", "model.layers.1.mlp.up_proj", true},
    {kRegex, "(?!.*experts).*up_proj", "model.layers.1.mlp.experts.0.up_proj", false},
    {kRegex, R"(model\.language_model\..*attn)", "language_model.model.layers.0.self_attn.q", true},
    {kRegex, R"(model\.visual.*)", "visual.blocks.0.attn.qkv", true},
};

TEST(ModulePatterns, MatchAsTheirLibrariesMeanThem) {
  for (const Case& test : kCases) {
    ModulePatterns patterns;
    int64_t steps = 0;
    ASSERT_OK(patterns.Add(test.pattern, test.syntax, 7));
    ASSERT_OK_AND_ASSIGN(const std::optional<int> found, patterns.Find(test.module, steps));
    EXPECT_EQ(found.has_value(), test.matches) << test.pattern << " on " << test.module;
  }
}

TEST(ModulePatterns, TheMostSpecificNameWins) {
  ModulePatterns patterns;
  int64_t steps = 0;
  ASSERT_OK(patterns.Add(".*", kRegex, 1));
  ASSERT_OK(patterns.Add("model.layers.0", kGlob, 2));
  ASSERT_OK(patterns.Add("model.layers.0.mlp", kGlob, 3));
  EXPECT_THAT(patterns.Find("model.layers.0.mlp.up_proj", steps), IsOkAndHolds(3));
  EXPECT_THAT(patterns.Find("model.layers.0.self_attn.q_proj", steps), IsOkAndHolds(2));
  EXPECT_THAT(patterns.Find("lm_head", steps), IsOkAndHolds(1));
}

TEST(ModulePatterns, RefuseBrokenAndRunawayExpressions) {
  ModulePatterns patterns;
  int64_t steps = 0;
  EXPECT_THAT(patterns.Add("(mlp", kRegex, 0), IsBadInput("not a valid regular expression"));
  EXPECT_THAT(patterns.Add(std::string(100'000, '('), kRegex, 0), IsBadInput("limit"));
  ASSERT_OK(patterns.Add("(.*.*)*(.*.*)*!", kRegex, 0));
  EXPECT_THAT(patterns.Find("model.layers.0.self_attn.q_proj", steps), IsBadInput("limit"));
}

}  // namespace
}  // namespace blockfit
