// What the fixtures cannot show: bad input, untidy input, and what only engines define.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/inventory/inventory.h"
#include "planner/spec/presets.h"
#include "quant/layout/dtype.h"
#include "tests/planner/inventory/inventory_of.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST(BadConfigTest, NamesTheFileAndKey) {
  constexpr struct {
    std::string_view type, keys, named;
  } kCases[] = {
      {"llama", R"("hidden_size": 0)", "hidden_size is 0"},
      {"llama", R"("intermediate_size": -8)", "intermediate_size is -8"},
      {"llama", R"("vocab_size": 1e30)", "vocab_size"},
      {"llama", R"("vocab_size": 12.5)", "vocab_size is 12.5"},
      {"llama", R"("num_hidden_layers": 4097)", "num_hidden_layers is 4097: the limit is 4,096"},
      {"llama", R"("num_attention_heads": "32")", "num_attention_heads"},
      {"llama", R"("num_attention_heads": 33)", "num_attention_heads is 33"},
      {"llama", R"("num_key_value_heads": 5)", "num_key_value_heads is 5"},
      {"llama", R"("head_dim": 0)", "head_dim is 0"},
      {"llama", R"("attention_bias": "yes")", "attention_bias"},
      {"llama", R"("torch_dtype": "float17")", "torch_dtype"},
      {"llama", R"("hidden_size": 134217728, "intermediate_size": 268435456)",
       "intermediate_size is 268435456: the model's size overflows"},
      {"llama", R"("rope_scaling": {"type": "linear", "factor": Infinity})", "rope_scaling.factor"},
      {"llama", R"("num_hidden_layers": 1, "layer_types": ["mamba"])", "layer_types"},
      {"mistral", R"("sliding_window": -1)", "sliding_window is -1"},
      {"mistral", R"("hidden_size": 48, "num_attention_heads": 12)", "num_key_value_heads is 8 by"},
      {"mixtral", R"("num_local_experts": 0)", "num_local_experts is 0"},
      {"mixtral", R"("num_local_experts": 65537)", "num_local_experts is 65537: the limit"},
      {"mixtral", R"("num_experts_per_tok": 9)", "num_experts_per_tok is 9"},
      {"gpt2", R"("n_embd": -1)", "n_embd is -1"},
      {"falcon", R"("multi_query": "no")", "multi_query"},
      {"gemma2", R"("layer_types": ["full_attention"])", "layer_types"},
      {"gemma2", R"("num_hidden_layers": 1, "layer_types": ["ful"])", "layer_types"},
      {"gemma3_text", R"("sliding_window_pattern": 0)", "sliding_window_pattern is 0"},
      {"gemma3n_text", R"("intermediate_size": [8, 8])", "intermediate_size"},
      {"gemma3n_text", R"("num_kv_shared_layers": -1)", "num_kv_shared_layers is -1"},
      {"gemma3", R"("text_config": {"head_dim": -2})", "text_config.head_dim is -2"},
      {"llava", R"("num_hidden_layers": 2)", "text_config"},
      {"llava", R"("text_config": {"model_type": "llava"})", "text_config.model_type"},
      {"jamba", R"("attn_layer_offset": 8)", "attn_layer_offset is 8"},
      {"mamba2", R"("num_heads": 3)", "num_heads is 3"},
      {"nemotron_h", R"("hybrid_override_pattern": "M?")", "hybrid_override_pattern"},
      {"nemotron_h", R"("hybrid_override_pattern": "")", "hybrid_override_pattern"},
      {"gpt_neo", R"("attention_types": [[["local"], 99999999]])", "attention_types[0][1]"},
  };
  for (const auto& [type, keys, named] : kCases) {
    EXPECT_THAT(InventoryOf(type, keys), IsBadInput(absl::StrCat("config.json: ", named))) << keys;
  }
  EXPECT_THAT(InventoryOfText("{}"), IsBadInput("model_type"));
  EXPECT_THAT(InventoryOfText("[]"), IsBadInput("object"));
}

TEST(BadConfigTest, UnknownTypeSaysWhatWouldWork) {
  EXPECT_THAT(InventoryOf("lama"), FailsWith(absl::StatusCode::kNotFound, "nearest is llama"));
  EXPECT_THAT(InventoryOf("decoder"), FailsWith(absl::StatusCode::kNotFound, "--family"));
}

TEST(BadConfigTest, RefusesUnmodelledSwitchesByName) {
  const auto refused = [](std::string key) {
    return FailsWith(absl::StatusCode::kUnimplemented, std::move(key));
  };
  EXPECT_THAT(InventoryOf("gpt2", R"("add_cross_attention": true)"),
              refused("add_cross_attention"));
  EXPECT_THAT(InventoryOf("doge", R"("is_moe": true)"), refused("is_moe"));
  EXPECT_THAT(InventoryOf("qwen2", R"("architectures": ["Qwen2ForMaskedLM"])"),
              refused("architectures[0]"));
  EXPECT_THAT(InventoryOf("llama", R"("per_layer_config": {"0": {"head_dim": 8}})"),
              refused("per_layer_config.0.head_dim"));
  EXPECT_THAT(InventoryOf("gemma4_text", R"("per_layer_config": {"0": {"skip": ["mlp"]}})"),
              refused("per_layer_config.0.skip"));
}

TEST(ConfigTest, UntidyInputGivesTheCleanAnswer) {
  ASSERT_OK_AND_ASSIGN(const Inventory clean, InventoryOf("qwen3"));
  ASSERT_OK_AND_ASSIGN(const Inventory untidy, InventoryOf("qwen3", R"(
      "hidden_size": 4096.0, "head_dim": null, "attention_bias": null, "rope_scaling": null,
      "layer_types": null, "architectures": null, "dtype": null, "torch_dtype": "torch.float16",
      "time_step_limit": [0, Infinity])"));
  EXPECT_EQ(untidy.block(0).tensors, clean.block(0).tensors);
  EXPECT_EQ(untidy.dtype, Dtype::kFloat16);
  EXPECT_EQ(clean.dtype, std::nullopt);
}

TEST(ConfigTest, NullAndAbsentDifferWhereTheyDoInTransformers) {
  const auto attention = [](std::string_view keys) {
    return *InventoryOf("mistral", keys).value().block(0).attention;
  };
  EXPECT_EQ(attention("").window, 4096);
  EXPECT_EQ(attention(R"("sliding_window": null)").span, AttentionSpan::kFull);
  EXPECT_EQ(attention("").kv_heads, 8);
  EXPECT_EQ(attention(R"("num_key_value_heads": null)").kv_heads, 32);
}

TEST(ConfigTest, TheTopLevelDtypeWinsOverTheNestedOne) {
  constexpr std::string_view kNested = R"("text_config": {"dtype": "float16"})";
  EXPECT_EQ(InventoryOf("llava", kNested).value().dtype, Dtype::kFloat16);
  EXPECT_EQ(InventoryOf("llava", absl::StrCat(kNested, R"(, "torch_dtype": "BF16")")).value().dtype,
            Dtype::kBfloat16);
}

constexpr std::string_view kSmallQwen = R"({"hidden_size": 1024, "num_hidden_layers": 4,
    "num_attention_heads": 8, "num_key_value_heads": 2, "intermediate_size": 2048,
    "vocab_size": 1000, "head_dim": 128, "max_position_embeddings": 512})";
// transformers' count for those dimensions.
constexpr int64_t kSmallQwenParameters = 37'709'824;

TEST(NestedConfigTest, ATextFamilyReadsItsDimensionsFromASection) {
  for (const std::string_view key : {"text_config", "llm_config", "language_config"}) {
    ASSERT_OK_AND_ASSIGN(const Inventory model,
                         InventoryOf("qwen3", absl::StrCat("\"", key, "\": ", kSmallQwen)));
    EXPECT_EQ(CountParameters(model), kSmallQwenParameters);
    EXPECT_THAT(model.notes, ElementsAre(HasSubstr(key)));
  }
  ASSERT_OK_AND_ASSIGN(
      const Inventory omni,
      InventoryOf("qwen3", absl::StrCat(R"("tie_word_embeddings": true, "hidden_size": 8,
          "thinker_config": {"text_config": )",
                                        kSmallQwen, "}")));
  EXPECT_EQ(CountParameters(omni), kSmallQwenParameters - 1000 * 1024);
}

TEST(NestedConfigTest, ACompleteTopLevelWinsAsInTransformers) {
  ASSERT_OK_AND_ASSIGN(
      const Inventory model,
      InventoryOf("qwen3",
                  absl::StrCat(R"("hidden_size": 64, "num_hidden_layers": 2, "text_config": )",
                               kSmallQwen)));
  EXPECT_EQ(model.hidden_size, 64);
}

TEST(NestedConfigTest, TheSectionMayNameItsOwnFamily) {
  for (const std::string_view type : {"qwen3", "llava"}) {
    ASSERT_OK_AND_ASSIGN(const Inventory model, InventoryOf(type, R"(
        "llm_config": {"model_type": "qwen3_moe", "num_hidden_layers": 2})"));
    EXPECT_TRUE(HasExperts(model));
    EXPECT_EQ(model.num_blocks(), 2);
  }
}

TEST(DefaultedTest, EveryMainDimensionThatWasAssumedIsNamed) {
  EXPECT_THAT(InventoryOf("llama", R"("hidden_size": 8192, "intermediate_size": 28672,
                  "num_attention_heads": 64, "num_layers": 80, "vocab_size": null)")
                  .value()
                  .notes,
              ElementsAre("The config leaves these to the defaults of llama: "
                          "max_position_embeddings (2048), num_hidden_layers (32), "
                          "num_key_value_heads (one for each head), vocab_size (32000)."));
  constexpr struct {
    std::string_view type, named;
  } kCases[] = {{"mixtral", "num_local_experts (8)"},
                {"mistral", "sliding_window (4096)"},
                {"nemotron_h", "hybrid_override_pattern"},
                {"gemma3", "text_config.head_dim (256)"},
                {"gemma3", "vision_config.num_hidden_layers (12)"},
                {"mistral3", "text_config"}};
  for (const auto& [type, named] : kCases) {
    EXPECT_THAT(InventoryOf(type).value().notes, ElementsAre(HasSubstr(named)));
  }
}

TEST(DefaultedTest, PresetsAssumeNothing) {
  for (const Preset& preset : Presets()) {
    EXPECT_THAT(InventoryOfText(preset.config).value().notes, IsEmpty()) << preset.name;
  }
}

TEST(ConfigTest, TheArchitectureChoosesTheHead) {
  ASSERT_OK_AND_ASSIGN(const Inventory classifier, InventoryOf("llama", R"(
      "architectures": ["LlamaForSequenceClassification"], "id2label": {"0": "reward"})"));
  EXPECT_THAT(TensorNamed(classifier.after_blocks, "score.weight").shape, ElementsAre(1, 4096));
  ASSERT_OK_AND_ASSIGN(const Inventory bare,
                       InventoryOf("llama", R"("architectures": ["LlamaModel"])"));
  ASSERT_EQ(bare.after_blocks.size(), 1);
  EXPECT_EQ(bare.after_blocks[0].name, "norm.weight");
}

TEST(ContextTest, FollowsVllm) {
  const auto context = [](std::string_view type, std::string_view rope) {
    return InventoryOf(type, absl::StrCat(R"("max_position_embeddings": 4000, )", rope))
        .value()
        .max_context;
  };
  constexpr std::string_view kLinear = R"("rope_scaling": {"type": "linear", "factor": 4})";
  EXPECT_EQ(context("llama", kLinear), 16000);
  EXPECT_EQ(context("gemma3_text", kLinear), 4000);
  EXPECT_EQ(context("llama", R"("rope_scaling": {"rope_type": "llama3", "factor": 8})"), 4000);
  EXPECT_EQ(context("qwen3", R"("rope_parameters": {"rope_type": "yarn", "factor": 2.5,
                                "original_max_position_embeddings": 1000})"),
            2500);
  EXPECT_EQ(context("cohere", R"("model_max_length": 9000)"), 9000);
  EXPECT_EQ(InventoryOf("mamba").value().max_context, std::nullopt);
}

TEST(ContextTest, RotaryTables) {
  EXPECT_THAT(InventoryOf("gpt2").value().rotary_tables, IsEmpty());
  EXPECT_THAT(InventoryOf("phi").value().rotary_tables, ElementsAre(RotaryTable{2048, 32}));
  EXPECT_THAT(InventoryOf("deepseek_v3").value().rotary_tables, ElementsAre(RotaryTable{4096, 64}));
  EXPECT_THAT(InventoryOf("gemma3_text", R"("rope_scaling": {"rope_type": "linear", "factor": 8})")
                  .value()
                  .rotary_tables,
              ElementsAre(RotaryTable{131072, 256}, RotaryTable{1048576, 256}));
}

TEST(CacheTest, IsWhatAnEngineHolds) {
  // DeepSeek's report gives 576 elements a token and layer, and 128 more for V3.2's indexer.
  const AttentionGeometry latent = *InventoryOf("deepseek_v32").value().block(0).attention;
  EXPECT_EQ(latent.kv_heads * (latent.key_width + latent.value_width), 576);
  EXPECT_EQ(latent.indexer_width, 128);

  ASSERT_OK_AND_ASSIGN(const Inventory falcon, InventoryOfText(FindPreset("falcon-40b")->config));
  EXPECT_EQ(falcon.block(0).attention->kv_heads, 8);
  EXPECT_EQ(InventoryOf("mllama_text_model").value().block(3).attention->span,
            AttentionSpan::kCross);
  EXPECT_EQ(InventoryOf("llama4_text").value().block(0).attention->span, AttentionSpan::kChunked);
  EXPECT_EQ(InventoryOf("gpt_neo").value().block(1).attention->window, 256);
  EXPECT_EQ(InventoryOf("deepseek_v4").value().block(3).attention->compression, 4);

  const RecurrentGeometry lightning = *InventoryOf("minimax").value().block(1).recurrent;
  EXPECT_EQ(lightning.heads * lightning.head_width * lightning.state_width, 32 * 128 * 128);
  EXPECT_EQ(InventoryOf("nemotron_h").value().block(0).recurrent->state_dtype, Dtype::kFloat32);
}

TEST(CacheTest, SharingMoreLayersThanThereAreSharesNone) {
  ASSERT_OK_AND_ASSIGN(const Inventory model,
                       InventoryOf("gemma3n_text", R"("num_hidden_layers": 9)"));
  for (const BlockInventory& block : model.distinct_blocks) {
    EXPECT_FALSE(block.attention->shares_kv);
    EXPECT_EQ(block.attention->span, AttentionSpan::kFull);
  }
}

// As the config classes of Gemma 3 and 4 rewrite it. In Gemma 2 the switch is PaliGemma's prefix.
TEST(CacheTest, AnEncodersWindowCountsBothDirections) {
  constexpr struct {
    std::string_view type, value;
    int64_t window;
    bool encoder;
  } kCases[] = {{"gemma3_text", "true", 257, true},
                {"gemma4_text", R"("all")", 257, true},
                {"gemma4_text", R"("vision")", 512, false},
                {"gemma2", "true", 512, false}};
  for (const auto& [type, value, window, encoder] : kCases) {
    const std::string keys =
        absl::StrCat(R"("sliding_window": 512, "use_bidirectional_attention": )", value);
    ASSERT_OK_AND_ASSIGN(const Inventory model, InventoryOf(type, keys));
    EXPECT_EQ(model.block(0).attention->window, window) << type;
    EXPECT_EQ(model.encoder_only, encoder) << type;
  }
}

TEST(CacheTest, ARunOfLayersMayBeEmpty) {
  ASSERT_OK_AND_ASSIGN(const Inventory model, InventoryOf("gpt_neo", R"("num_layers": 2,
      "attention_types": [[["local"], 0], [["global", "local"], 1]])"));
  EXPECT_EQ(model.block(0).attention->span, AttentionSpan::kFull);
  EXPECT_EQ(model.block(1).attention->span, AttentionSpan::kSliding);
}

TEST(ShardingTest, FusedAndTransposedWeightsKnowTheirAxes) {
  ASSERT_OK_AND_ASSIGN(const Inventory phi, InventoryOf("phi3", R"("num_key_value_heads": 4)"));
  const TensorSpec qkv = TensorNamed(phi.block(0).tensors, "self_attn.qkv_proj.weight");
  EXPECT_EQ(qkv.shard_axis, 0);
  EXPECT_EQ(qkv.grouped_extent, 2 * 4 * 96);
  EXPECT_EQ(qkv.groups, 4);

  ASSERT_OK_AND_ASSIGN(const Inventory gpt2, InventoryOf("gpt2"));
  const TensorSpec down = TensorNamed(gpt2.block(0).tensors, "mlp.c_proj.weight");
  EXPECT_EQ(down.outputs(), 768);
  EXPECT_EQ(down.shape[*down.shard_axis], 3072);
  EXPECT_EQ(TensorNamed(gpt2.block(0).tensors, "mlp.c_proj.bias").shard_axis, std::nullopt);
}

TEST(PredictionTest, LayersAreApartAndOnlyWhereDeclared) {
  ASSERT_OK_AND_ASSIGN(const Inventory without, InventoryOf("deepseek_v3"));
  ASSERT_OK_AND_ASSIGN(const Inventory with,
                       InventoryOf("deepseek_v3", R"("num_nextn_predict_layers": 1)"));
  EXPECT_EQ(without.prediction_layers.count, 0);
  EXPECT_EQ(CountParameters(with), CountParameters(without));
  EXPECT_EQ(with.prediction_layers.first_index, 61);
  // DeepSeek's notes on its weights give the module 11.5 B parameters of its own.
  EXPECT_NEAR(CountParameters(with.prediction_layers.block.tensors), 11.5e9, 0.15e9);

  ASSERT_OK_AND_ASSIGN(const Inventory qwen,
                       InventoryOf("qwen3_5_text", R"("mtp_num_hidden_layers": 1)"));
  EXPECT_EQ(qwen.prediction_layers.prefix, "mtp.layers.");
  EXPECT_THAT(TensorNamed(qwen.prediction_layers.shared, "mtp.fc.weight").shape,
              ElementsAre(4096, 8192));
}

TEST(InventoryTest, EqualBlocksAreStoredOnce) {
  ASSERT_OK_AND_ASSIGN(const Inventory deep,
                       InventoryOf("deepseek_v3", R"("num_hidden_layers": 4096)"));
  EXPECT_EQ(deep.num_blocks(), 4096);
  EXPECT_EQ(deep.distinct_blocks.size(), 2);
}

}  // namespace
}  // namespace blockfit
