#include <cstdint>
#include <filesystem>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/checkpoint/tensor_finder.h"
#include "planner/export/device_map.h"
#include "planner/export/offload.h"
#include "planner/export/quantize.h"
#include "planner/footprint/footprint.h"
#include "planner/model/model.h"
#include "planner/source/source.h"
#include "quant/base/json.h"
#include "quant/file/checkpoint.h"
#include "quant/file/offload_folder.h"
#include "tests/checkpoints/files.h"
#include "tests/support/status.h"

// tests/live/test_export.py runs these outputs in transformers.

namespace blockfit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLlama =
    R"({"model_type": "llama", "hidden_size": 6, "intermediate_size": 11,
    "num_hidden_layers": 2, "num_attention_heads": 3, "vocab_size": 5, "tie_word_embeddings": true,
    "torch_dtype": "bfloat16", "rope_theta": 10000.0, "limit": Infinity})";
constexpr std::string_view kGpt2 =
    R"({"model_type": "gpt2", "n_embd": 40, "n_layer": 1, "n_head": 2, "vocab_size": 5, "n_positions": 4})";

Model Open(const fs::path& path) { return LoadModel(path.string()).value(); }

// A checkpoint of zeros.
fs::path ZeroModel(std::string_view config) {
  const Model model = Model::FromConfig(config).value();
  std::vector<StoredTensor> tensors;
  ForEachSpec(*model.inventory().value(), [&](const std::string& prefix, const TensorSpec& spec) {
    tensors.push_back(Stored(StoredName(prefix, spec), {spec.shape.begin(), spec.shape.end()}));
  });
  fs::path folder = NewFolder();
  Put(folder / "config.json", config);
  Put(folder / "model.safetensors", SafetensorsBytes(tensors));
  return folder;
}

void SetValue(const fs::path& folder, std::string_view name, int64_t index,
              std::string_view bytes) {
  const Model model = Open(folder);
  const StoredTensor* tensor = TensorFinder(*model.checkpoint()).Find(name);
  const std::string& path = model.checkpoint()->files[tensor->file];
  Put(path, Get(path).replace(tensor->offset + 2 * index, 2, bytes));
}

std::string DataOf(const Model& model, std::string_view name) {
  const StoredTensor* tensor = TensorFinder(*model.checkpoint()).Find(name);
  return Get(model.checkpoint()->files[tensor->file]).substr(tensor->offset, tensor->bytes);
}

absl::StatusOr<OffloadResult> OffloadBy(const Model& model, std::string_view map,
                                        const fs::path& output, Quant quant = Quant::kAuto) {
  ASSIGN_OR_RETURN(const JsonDocument document, JsonDocument::Parse(map, "map"));
  ASSIGN_OR_RETURN(const DeviceMap devices, ReadDeviceMap(document.root()));
  return Offload(model, {.device_map = devices, .output = output, .quant = quant});
}

TEST(Quantize, WritesThePredictedBytesAlignedAndKeepsTheOtherFiles) {
  const fs::path input = ZeroModel(kLlama);
  Put(input / "tokenizer.json", "{}");
  Put(input / "pytorch_model.bin", "old weights");
  for (const Quant quant : {Quant::kNf4, Quant::kInt8}) {
    const fs::path output = NewFolder();
    bool finished = false;
    ASSERT_OK_AND_ASSIGN(
        const QuantizeResult result,
        QuantizeCheckpoint(Open(input), {.output = output, .quant = quant, .max_shard_bytes = 500},
                           [&](auto, int64_t done, int64_t total) { finished = done == total; }));
    EXPECT_TRUE(finished);
    const Model written = Open(output);
    EXPECT_GT(written.checkpoint()->files.size(), 1);
    int64_t bytes = 0;
    for (const StoredTensor& tensor : written.checkpoint()->tensors) {
      bytes += tensor.bytes;
      EXPECT_EQ(tensor.offset % tensor.type.block_bytes, 0) << tensor.name;
    }
    EXPECT_EQ(bytes - result.metadata_bytes,
              ComputeFootprint(Open(input), {.quant = quant})->weight_bytes);
    EXPECT_EQ(ComputeFootprint(written, {}).value().weight_bytes, result.weight_bytes);
    EXPECT_THAT(Get(output / "config.json"),
                testing::AllOf(testing::HasSubstr("Infinity"), testing::HasSubstr("1E4")));
    EXPECT_EQ(Get(output / "tokenizer.json"), "{}");
    EXPECT_FALSE(fs::exists(output / "pytorch_model.bin"));
    EXPECT_THAT(QuantizeCheckpoint(written, {.output = NewFolder()}),
                IsBadInput("already quantized"));
  }
}

TEST(Quantize, TransposesConv1dWeights) {
  const fs::path input = ZeroModel(kGpt2);
  SetValue(input, "h.0.mlp.c_fc.weight", 35 * 160 + 7, "\x80\x3F");  // Input 35, output 7 is 1.
  const fs::path output = NewFolder();
  ASSERT_OK(QuantizeCheckpoint(Open(input), {.output = output, .quant = Quant::kInt8}));
  std::string codes(size_t{160} * 40, '\0');
  codes[7 * 40 + 35] = 127;
  EXPECT_EQ(DataOf(Open(output), "h.0.mlp.c_fc.weight"), codes);
}

TEST(Quantize, NamesAWeightThatIsNotFiniteAndLeavesNothing) {
  for (const char* name : {"model.layers.1.mlp.up_proj.weight", "model.norm.weight"}) {
    for (const char* value : {"\xC0\x7F", "\x80\xFF"}) {
      const fs::path input = ZeroModel(kLlama);
      SetValue(input, name, 5, value);
      const fs::path parent = NewFolder();
      EXPECT_THAT(QuantizeCheckpoint(Open(input), {.output = parent / "out"}),
                  IsBadInput(std::string(name) + "': has a NaN or infinite value"));
      EXPECT_TRUE(fs::is_empty(parent));
    }
  }
}

TEST(Quantize, RefusesWhatCouldNotLoad) {
  const QuantizeRequest request = {.output = NewFolder()};
  EXPECT_THAT(QuantizeCheckpoint(Open(Fixture("moe")), request),
              FailsWith(absl::StatusCode::kUnimplemented, "quantized experts"));
  EXPECT_THAT(QuantizeCheckpoint(Open("llama-3.1-8b"), request),
              FailsWith(absl::StatusCode::kFailedPrecondition, "weights are not at hand"));
  EXPECT_THAT(QuantizeCheckpoint(Open(Fixture("gguf")), request), IsBadInput("needs safetensors"));
  const fs::path input = ZeroModel(kLlama);
  EXPECT_THAT(QuantizeCheckpoint(Open(input), {.output = input, .force = true}),
              IsBadInput("holds the input"));
  Put(input / "config.json", kGpt2);
  EXPECT_THAT(QuantizeCheckpoint(Open(input), request), IsBadInput("disagree"));
}

TEST(Quantize, ReplacesItsOwnOutputAndNothingElse) {
  const fs::path first = ZeroModel(kLlama);
  const fs::path second = ZeroModel(kGpt2);
  Put(first / "tokenizer.json", "first");
  Put(second / "tokenizer.json", "second");
  const fs::path output = NewFolder();
  const auto quantize = [&](const fs::path& input, int64_t shard_bytes = 500) {
    QuantizeRequest request = {
        .output = output, .max_shard_bytes = shard_bytes, .force = true, .dry_run = true};
    const absl::Status dry = QuantizeCheckpoint(Open(input), request).status();
    request.dry_run = false;
    EXPECT_EQ(QuantizeCheckpoint(Open(input), request).status(), dry);
    return dry;
  };
  ASSERT_OK(quantize(first));
  ASSERT_OK(quantize(second, 1'000'000));
  ASSERT_OK(quantize(first));
  for (const char* name : {"notes.md", "model.safetensors", "model-00009-of-00009.safetensors",
                           ".hidden", "tokenizer.json"}) {
    Put(output / name, "mine");
    EXPECT_THAT(quantize(first), FailsWith(absl::StatusCode::kAlreadyExists, name));
    EXPECT_EQ(Get(output / name), "mine");
    fs::remove(output / name);
  }
  // The same checkpoint, as transformers saves it.
  Put(output / "config.json", R"({
  "quantization_config": {
    "load_in_4bit": true,
    "quant_method": "bitsandbytes"
  }
})");
  EXPECT_THAT(quantize(first), FailsWith(absl::StatusCode::kAlreadyExists, "config.json"));
}

TEST(Offload, ReplacesItsOwnOutputUnlessThatIsItsDeviceMap) {
  const Model model = Open(ZeroModel(kLlama));
  OffloadRequest request = {.device_map = {{"", {}}, {"model.layers.1", {MapDevice::Kind::kDisk}}},
                            .output = NewFolder(),
                            .force = true};
  ASSERT_OK(Offload(model, request));
  EXPECT_OK(Offload(model, request));
  request.device_map_file = request.output + "/dispatch.json";
  EXPECT_THAT(Offload(model, request), IsBadInput("holds the input"));
}

TEST(Offload, JoinsExpertsAsTransformersHoldsThem) {
  const Model model = Open(Fixture("moe"));
  const fs::path output = NewFolder();
  ASSERT_OK_AND_ASSIGN(const OffloadResult result,
                       OffloadBy(model, R"({"": "cuda:0", "model.layers.1": "disk"})", output));
  EXPECT_EQ(result.bytes, Expected("moe", "block_bytes"));
  ASSERT_OK_AND_ASSIGN(const std::vector<OffloadEntry> entries, ReadOffloadFolder(output));
  EXPECT_EQ(std::ssize(entries), result.tensors);
  std::string joined;
  for (const char* part : {"0.w1", "0.w3", "1.w1", "1.w3", "2.w1", "2.w3"}) {
    joined +=
        DataOf(model, std::string("model.layers.1.block_sparse_moe.experts.") + part + ".weight");
  }
  EXPECT_EQ(Get(output / "model.layers.1.mlp.experts.gate_up_proj.dat"), joined);
}

TEST(Offload, NotesADiskEntryThatMatchesNothing) {
  ASSERT_OK_AND_ASSIGN(const OffloadResult result,
                       OffloadBy(Open(ZeroModel(kLlama)), R"({"": 0, "model.rotary_emb": "cpu",
                           "model.layer.0": "disk", "model.layers.1": "disk"})",
                                 NewFolder()));
  EXPECT_THAT(result.notes, testing::ElementsAre(testing::EndsWith("model: model.layer.0.")));
}

TEST(Offload, RefusesMapsThatTheLoaderRejects) {
  const fs::path input = ZeroModel(kLlama);
  const Model model = Open(input);
  const fs::path output = NewFolder();
  EXPECT_THAT(OffloadBy(model, R"({"": "disk"})", output), IsBadInput("all on disk"));
  EXPECT_THAT(OffloadBy(model, R"({"": "cpu"})", output), IsBadInput("nothing on disk"));
  EXPECT_THAT(OffloadBy(model, R"({"model.layers": "disk"})", output),
              IsBadInput("no device for model.embed_tokens"));
  EXPECT_THAT(OffloadBy(model, R"({"": 0, "lm_head": "disk"})", output), IsBadInput("tied"));
  EXPECT_THAT(OffloadBy(model, R"({"": "tape"})", output), IsBadInput("expected a GPU's number"));
  const std::string_view map = R"({"": 0, "model.layers.1": "disk"})";
  EXPECT_THAT(OffloadBy(model, map, output, Quant::kNf4), IsBadInput("disk entries"));
  SetValue(input, "model.layers.1.mlp.up_proj.weight", 0, "\xC0\x7F");
  EXPECT_THAT(OffloadBy(model, map, output), IsBadInput("up_proj.weight': has a NaN"));
  EXPECT_TRUE(fs::is_empty(output));
}

}  // namespace
}  // namespace blockfit
