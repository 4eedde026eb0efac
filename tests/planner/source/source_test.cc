#include "planner/source/source.h"

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/checkpoint/tally.h"
#include "planner/inventory/inventory.h"
#include "planner/model/model.h"
#include "planner/spec/presets.h"
#include "quant/file/checkpoint.h"
#include "tests/checkpoints/files.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

namespace fs = std::filesystem;
using Code = absl::StatusCode;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

absl::StatusOr<Model> Load(const fs::path& path, const SourceOptions& options = {}) {
  return LoadModel(path.string(), options);
}

absl::StatusOr<CheckpointTally> Tally(const fs::path& path) {
  ASSIGN_OR_RETURN(const Model model, Load(path));
  if (model.checkpoint() == nullptr) return absl::InternalError("no headers were read");
  return TallyCheckpoint(*model.checkpoint(), {.inventory = model.inventory().value_or(nullptr),
                                               .quantized = model.is_quantized()});
}

fs::path EditedMoe(const std::string& from, const std::string& to) {
  fs::path folder = CopyOfFixture("moe");
  const std::string config = Get(folder / "config.json");
  EXPECT_THAT(config, HasSubstr(from));
  Put(folder / "config.json", absl::StrReplaceAll(config, {{from, to}}));
  return folder;
}

// The fixture's tensors, for a test to change.
std::vector<StoredTensor> MoeTensors() {
  return Load(Fixture("moe")).value().checkpoint()->tensors;
}

TEST(LoadModel, TakesEveryFormOfName) {
  const fs::path moe = CopyOfFixture("moe");
  for (const fs::path& name : {moe, moe / "config.json", moe / "model.safetensors.index.json",
                               fs::path("\xEF\xBB\xBF\r\n" + Get(moe / "config.json"))}) {
    ASSERT_OK_AND_ASSIGN(const Model model, Load(name));
    EXPECT_EQ(CountParameters(*model.inventory().value()), Expected("moe", "parameters")) << name;
  }
  EXPECT_EQ(Load(moe / "config.json")->checkpoint(), nullptr);
  EXPECT_EQ(LoadModel("Llama-3.1-8B")->name(), "llama-3.1-8b");
  EXPECT_THAT(LoadModel("lama-3.1-8b"), FailsWith(Code::kNotFound, "did you mean 'llama-3.1-8b'"));
  EXPECT_THAT(LoadModel("models/config.json"), FailsWith(Code::kNotFound, "No such file"));
  EXPECT_THAT(Load(NewFolder()), FailsWith(Code::kNotFound, "no config.json"));
  EXPECT_OK(Load(moe, {.revision = "v2"}));
  EXPECT_THAT(Load("gpt2", {.revision = "v2"}), IsBadInput("only to a Hub id"));
}

TEST(LoadModel, AFolderMayHaveOnlyMistralsParams) {
  const fs::path folder = NewFolder();
  Put(folder / "params.json",
      R"({"dim": 64, "n_layers": 3, "hidden_dim": 96, "n_heads": 4, "vocab_size": 100})");
  ASSERT_OK_AND_ASSIGN(const Model model, Load(folder));
  EXPECT_EQ(model.inventory().value()->num_blocks(), 3);
}

TEST(LoadModel, ASealedPolicyAllowsOnlyPresetsAndText) {
  const SourceOptions sealed = {.policy = SourcePolicy::Sealed()};
  EXPECT_OK(LoadModel("llama-3.1-8b", sealed));
  EXPECT_OK(LoadModel(Get(Fixture("moe/config.json")), sealed));
  EXPECT_EQ(Load(Fixture("moe"), sealed).status(), Load(Fixture("absent"), sealed).status());
  for (const fs::path& name : {Fixture("moe"), fs::path("owner/name"), fs::path("-")}) {
    EXPECT_THAT(Load(name, sealed), FailsWith(Code::kPermissionDenied, "cannot be used here"));
  }
  EXPECT_THAT(
      LoadModel("llama-3.1-8b", {.family_files = {"f.json"}, .policy = SourcePolicy::Sealed()}),
      FailsWith(Code::kPermissionDenied, "family file"));
}

TEST(LoadModel, EveryPresetAnswersForItsHubId) {
  const SourceOptions sealed = {.policy = SourcePolicy::Sealed()};
  for (const Preset& preset : Presets()) {
    const std::string id = LoadModel(preset.name)->hub_id();
    ASSERT_OK_AND_ASSIGN(const Model model, LoadModel(absl::AsciiStrToLower(id), sealed));
    EXPECT_EQ(model.config()->text, preset.config);
    EXPECT_EQ(model.hub_id(), id);
    for (const char* other : {"@v2", ":Q8_0"}) {
      EXPECT_THAT(LoadModel(id + other, sealed), FailsWith(Code::kPermissionDenied, "Hub id"));
    }
  }
}

TEST(LoadModel, AGgufFileIsNamedByItsPath) {
  const fs::path file = Fixture("gguf/tiny-Q4_0-00001-of-00003.gguf");
  ASSERT_OK_AND_ASSIGN(const Model model, Load(file));
  EXPECT_EQ(model.name(), file);
  EXPECT_EQ(model.hub_id(), "");
}

TEST(LoadModel, NamesWhatWasSavedInPlaceOfAModel) {
  const fs::path folder = NewFolder();
  const std::string adapter = R"({"peft_type": "LORA", "base_model_name_or_path": "org/base"})";
  Put(folder / "adapter_config.json", adapter);
  Put(folder / "adapter_model.safetensors", SafetensorsBytes({Stored("lora_A.weight", {2, 2})}));
  for (const char* name : {"", "adapter_config.json", "adapter_model.safetensors"}) {
    EXPECT_THAT(Load(folder / name),
                IsBadInput("adapter, not of a model; name its base model instead: org/base"));
  }
  for (const auto& [text, cause] :
       {std::pair(adapter.c_str(), "adapter"),
        {"<!DOCTYPE html>", "web page"},
        {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"}}) {
    const fs::path other = NewFolder();
    Put(other / "config.json", text);
    EXPECT_THAT(Load(other), IsBadInput(cause));
    EXPECT_THAT(Load(other / "config.json"), IsBadInput(cause));
  }
  Put(folder / "pytorch_model.bin", "PK\x03\x04....");
  EXPECT_THAT(Load(folder / "pytorch_model.bin"), IsBadInput("PyTorch pickle"));
}

TEST(Tally, AShardedMoeAgreesWithTransformersWithOrWithoutAFamily) {
  for (const fs::path& folder : {Fixture("moe"), EditedMoe("\"mixtral\"", "\"unheard_of\"")}) {
    ASSERT_OK_AND_ASSIGN(const CheckpointTally tally, Tally(folder));
    EXPECT_EQ(tally.weights.bytes, Expected("moe", "bytes"));
    EXPECT_EQ(tally.weights.parameters, Expected("moe", "parameters"));
    ASSERT_EQ(tally.blocks.size(), 2);
    EXPECT_EQ(tally.blocks[1].bytes, Expected("moe", "block_bytes"));
    EXPECT_THAT(tally.disagreements, IsEmpty());
  }
}

TEST(Tally, ReportsEachDisagreement) {
  const auto after = [](const std::string& from, const std::string& to) {
    return Tally(EditedMoe(from, to)).value().disagreements;
  };
  EXPECT_THAT(after("\"num_hidden_layers\": 2", "\"num_hidden_layers\": 3"),
              ElementsAre(HasSubstr("3 blocks, but the checkpoint has 2"), HasSubstr("parameters"),
                          HasSubstr("lacks 16 tensors")));
  EXPECT_THAT(after("\"num_local_experts\": 3", "\"num_local_experts\": 2"),
              Contains(HasSubstr("has 6 tensors that the config does not imply")));
  EXPECT_THAT(after("\"vocab_size\": 16", "\"vocab_size\": 17"),
              Contains(HasSubstr("is [16, 8], not [17, 8]")));
  EXPECT_THAT(after("bfloat16", "float16"),
              ElementsAre(HasSubstr("float16, but most of the checkpoint is BF16")));
}

TEST(Tally, AStoredTiedHeadCountsOnceAndMasksNotAtAll) {
  const fs::path folder =
      EditedMoe("\"tie_word_embeddings\": false", "\"tie_word_embeddings\": true");
  std::vector<StoredTensor> tensors = MoeTensors();
  tensors.push_back(Stored("model.layers.0.self_attn.rotary_emb.inv_freq", {2}, Dtype::kFloat32));
  Put(folder / "model.safetensors", SafetensorsBytes(tensors));
  ASSERT_OK_AND_ASSIGN(const CheckpointTally tally, Tally(folder));
  EXPECT_EQ(tally.stored_bytes, Expected("moe", "bytes") + 8);
  EXPECT_EQ(tally.weights.bytes, Expected("moe", "bytes") - 16 * 8 * 2);
  EXPECT_THAT(tally.disagreements, IsEmpty());
  EXPECT_EQ(TallyCheckpoint(*Load(folder)->checkpoint(), {.tied = true})->tied_head_bytes,
            16 * 8 * 2);
  EXPECT_EQ(TallyCheckpoint(*Load(folder)->checkpoint(), {})->tied_head_bytes, 0);
}

TEST(Tally, FindsExpertsStoredOneByOneInAFamilyThatStacksThem) {
  Inventory inventory = {.distinct_blocks = {{.tensors = {{.name = "experts.gate_up_proj",
                                                           .role = TensorRole::kRoutedExpert,
                                                           .kind = TensorKind::kLinear,
                                                           .shape = {6, 4},
                                                           .count = 1,
                                                           .stacked = true,
                                                           .fused_parts = 2}}}},
                         .schedule = {0},
                         .block_prefix = "model.layers."};
  const Checkpoint checkpoint = {.tensors = {Stored("layers.0.experts.0.gate_proj.weight", {3, 4}),
                                             Stored("layers.0.experts.0.up_proj.weight", {4, 3})}};
  EXPECT_THAT(TallyCheckpoint(checkpoint, {.inventory = &inventory})->disagreements,
              ElementsAre(HasSubstr("up_proj.weight is [4, 3], not [3, 4]")));
}

TEST(Tally, PackedWeightsHaveBytesButNoParameterCount) {
  const fs::path folder = EditedMoe(
      "\"use_cache\"", R"("quantization_config": {"quant_method": "unheard_of"}, "use_cache")");
  std::vector<StoredTensor> tensors = MoeTensors();
  ASSERT_EQ(
      std::erase_if(
          tensors, [](auto& tensor) { return tensor.name.ends_with("0.self_attn.q_proj.weight"); }),
      1);
  tensors.push_back(Stored("model.layers.0.self_attn.q_proj.qweight", {1, 8}, Dtype::kInt32));
  tensors.push_back(Stored("model.layers.0.self_attn.q_proj.scales", {1, 8}));
  Put(folder / "model.safetensors", SafetensorsBytes(tensors));
  ASSERT_OK_AND_ASSIGN(const CheckpointTally tally, Tally(folder));
  EXPECT_EQ(tally.weights.bytes, Expected("moe", "bytes") - 128 + 32 + 16);
  EXPECT_EQ(tally.weights.parameters, std::nullopt);
  EXPECT_THAT(tally.disagreements, IsEmpty());
}

TEST(Tally, GgufMetadataGivesACacheOnlyIfItMatchesTheTensors) {
  ASSERT_OK_AND_ASSIGN(const CheckpointTally tally, Tally(Fixture("gguf")));
  EXPECT_EQ(tally.weights.bytes, Expected("gguf", "bytes"));
  EXPECT_EQ(tally.weights.parameters, Expected("gguf", "parameters"));
  ASSERT_OK_AND_ASSIGN(const Model model, Load(Fixture("gguf")));
  ASSERT_OK_AND_ASSIGN(const Inventory* inventory, model.inventory());
  EXPECT_EQ(inventory->block(0).attention.value().kv_heads, 1);
  EXPECT_EQ(inventory->block(0).attention.value().key_width, 16);

  const fs::path first = CopyOfFixture("gguf") / "tiny-Q4_0-00001-of-00003.gguf";
  Put(first, absl::StrReplaceAll(Get(first), {{"head_count_kv", "head_count_zz"}}));
  EXPECT_FALSE(Load(first).value().inventory().ok());
  Put(first.parent_path() / "config.json", R"({"model_type": "llama"})");
  EXPECT_FALSE(Load(first.parent_path()).value().inventory().ok());
  EXPECT_EQ(Tally(first)->weights.bytes, Expected("gguf", "bytes"));
}

}  // namespace
}  // namespace blockfit
