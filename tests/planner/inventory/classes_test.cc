// Configs that their model type alone does not describe, and blocks that keep several caches.

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/inventory/inventory.h"
#include "planner/spec/family.h"
#include "quant/base/json.h"
#include "tests/planner/inventory/inventory_of.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr std::string_view kSmall = R"("hidden_size": 64, "intermediate_size": 96,
    "num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2, "vocab_size": 100)";

std::string SmallWith(std::string_view keys) { return absl::StrCat(kSmall, ", ", keys); }

TEST(ClassTest, ADraftHeadIsNotTheModelWhoseTypeItBorrows) {
  const std::string keys =
      SmallWith(R"("architectures": ["LlamaForCausalLMEagle3"], "draft_vocab_size": 30)");
  ASSERT_OK_AND_ASSIGN(const Inventory head, InventoryOf("phi3", keys));
  EXPECT_EQ(head.model_type, "phi3");
  EXPECT_THAT(head.before_blocks, ElementsAre(Field(&TensorSpec::shape, ElementsAre(64, 192))));
  EXPECT_THAT(TensorNamed(head.block(0).tensors, "self_attn.k_proj.weight").shape,
              ElementsAre(32, 128));
  EXPECT_THAT(TensorNamed(head.block(1).tensors, "self_attn.k_proj.weight").shape,
              ElementsAre(32, 64));
  EXPECT_THAT(TensorNamed(head.after_blocks, "lm_head.weight").shape, ElementsAre(30, 64));
  EXPECT_THAT(head.notes, Contains(HasSubstr("borrows the embedding")));
}

TEST(ClassTest, AUsersOwnTypeComesBeforeABuiltInClass) {
  ASSERT_OK_AND_ASSIGN(
      const JsonDocument file,
      JsonDocument::Parse(R"({"version": 1, "model_type": "mine", "parent": "llama"})", "mine"));
  FamilyCatalog catalog;
  ASSERT_OK(catalog.Add(file));
  const std::string keys = SmallWith(R"("architectures": ["LlavaLlamaForCausalLM"])");
  ASSERT_OK_AND_ASSIGN(const Inventory mine, InventoryOf("mine", keys, catalog));
  ASSERT_OK_AND_ASSIGN(const Inventory built_in, InventoryOf("llava", keys, catalog));
  EXPECT_THAT(mine.towers, IsEmpty());
  EXPECT_EQ(built_in.towers.size(), 1);
}

TEST(ClassTest, AConfigWithoutATypeIsReadByItsClass) {
  ASSERT_OK_AND_ASSIGN(const Inventory model, InventoryOfText(R"({
      "architectures": ["LongcatFlashNgramForCausalLM"], "hidden_size": 96, "vocab_size": 100,
      "ngram_vocab_size_ratio": 2, "emb_split_num": 2, "emb_neighbor_num": 3})"));
  // vLLM's four tables have 201, 203, 205 and 207 rows.
  EXPECT_EQ(
      TensorNamed(model.before_blocks, "model.ngram_embeddings.embedders.{}.weight").elements(),
      (201 + 203 + 205 + 207) * 24);
  EXPECT_EQ(model.block(0).attention->caches, 2);
  EXPECT_THAT(InventoryOfText(R"({"architectures": ["Unheard"]})"), IsBadInput("model_type"));
}

// The count is that of transformers' class.
TEST(ClassTest, ATextClassLeavesOutTheTowerOfItsType) {
  ASSERT_OK_AND_ASSIGN(const Inventory model,
                       InventoryOf("qwen3_5", R"("architectures": ["Qwen3_5ForCausalLM"])"));
  EXPECT_EQ(CountParameters(model), 8'953'803'264);
}

TEST(ClassTest, AClassThatSharesATypeAndIsNotModelledIsRefused) {
  EXPECT_THAT(InventoryOf("deepseek_vl_v2", R"("architectures": ["DeepseekOCRForCausalLM"])"),
              FailsWith(absl::StatusCode::kUnimplemented, "DeepseekOCRForCausalLM"));
}

TEST(ClassTest, MistralsParamsMayAlternateWindows) {
  ASSERT_OK_AND_ASSIGN(const Inventory model, InventoryOfText(R"({"dim": 64, "n_layers": 4,
      "hidden_dim": 96, "n_heads": 4, "n_kv_heads": 2, "vocab_size": 100,
      "sliding_window": [null, 32]})"));
  EXPECT_EQ(model.model_type, "mistral_params");
  EXPECT_EQ(model.block(2).attention->span, AttentionSpan::kFull);
  EXPECT_EQ(model.block(3).attention->window, 32);
}

TEST(ClassTest, QwensOwnSpeechConfigIsNotTheDefaultModel) {
  ASSERT_OK_AND_ASSIGN(
      const Inventory model,
      InventoryOf(
          "qwen3_asr",
          absl::StrCat(R"("thinker_config": {"audio_config": {"d_model": 32}, "text_config": {)",
                       kSmall, "}}")));
  EXPECT_EQ(model.hidden_size, 64);
  EXPECT_EQ(model.block_prefix, "thinker.model.layers.");
  EXPECT_THAT(model.towers, ElementsAre(Field(&TowerInventory::hidden_size, 32)));
}

TEST(CachesTest, ALoopedModelKeepsOneForEachPass) {
  ASSERT_OK_AND_ASSIGN(const Inventory model,
                       InventoryOf("ouro", SmallWith(R"("total_ut_steps": 3)")));
  EXPECT_EQ(model.num_blocks(), 2);
  EXPECT_EQ(model.block(0).attention->caches, 3);
}

TEST(CachesTest, OnlyADecoderWithAnEncoderCachesItsOutput) {
  ASSERT_OK_AND_ASSIGN(
      const Inventory whole,
      InventoryOf("whisper", R"("architectures": ["WhisperForConditionalGeneration"])"));
  ASSERT_TRUE(whole.block(0).cross_attention.has_value());
  EXPECT_EQ(whole.block(0).cross_attention->window, 1500);
  EXPECT_EQ(whole.max_context, 448);
  ASSERT_OK_AND_ASSIGN(const Inventory alone,
                       InventoryOf("whisper", R"("architectures": ["WhisperForCausalLM"])"));
  EXPECT_FALSE(alone.block(0).cross_attention.has_value());
  EXPECT_THAT(alone.towers, IsEmpty());
}

TEST(CachesTest, AQwenThatIsNotCausalIsAnEncoder) {
  ASSERT_OK_AND_ASSIGN(const Inventory model, InventoryOf("qwen2", R"("is_causal": false)"));
  EXPECT_TRUE(model.encoder_only);
}

}  // namespace
}  // namespace blockfit
