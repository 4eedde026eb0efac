// What a measurement reads: random weights, a checkpoint's weights, and the host's free memory.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <numbers>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/measure/host_memory.h"
#include "planner/measure/measure.h"
#include "planner/measure/weight_source.h"
#include "planner/source/source.h"
#include "quant/base/file.h"
#include "quant/base/units.h"
#include "quant/file/safetensors.h"
#include "tests/planner/measure/models.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::ElementsAre;

std::string NewFolder() {
  return ::testing::TempDir() + ::testing::UnitTest::GetInstance()->current_test_info()->name();
}

void Put(const std::string& path, std::string_view bytes) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  ASSERT_OK(WriteFile(path, bytes));
}

absl::StatusOr<std::vector<float>> ReadAll(WeightSource& source, const Weight& weight) {
  std::vector<float> values(weight.count());
  RETURN_IF_ERROR(source.Read(weight, [&](int64_t first, ConstValues piece) {
    std::copy_n(static_cast<const float*>(piece.data), piece.count, &values[first]);
    return absl::OkStatus();
  }));
  return values;
}

// A checkpoint folder whose float32 tensors hold `data`, in order.
std::string PutCheckpoint(std::string_view config, std::vector<StoredTensor> tensors,
                          std::span<const float> data) {
  for (StoredTensor& tensor : tensors) {
    tensor.type = StoredTypeOf(Dtype::kFloat32);
    tensor.bytes =
        std::reduce(tensor.shape.begin(), tensor.shape.end(), int64_t{4}, std::multiplies());
  }
  const std::string folder = NewFolder();
  Put(folder + "/config.json", config);
  Put(folder + "/model.safetensors",
      EncodeSafetensorsHeader(tensors).append(reinterpret_cast<const char*>(data.data()),
                                              data.size_bytes()));
  return folder;
}

TEST(RandomWeights, AreNormalIntoTheTails) {
  const TensorSpec spec{.name = "weight"};
  ASSERT_OK_AND_ASSIGN(const std::vector<float> values,
                       ReadAll(*RandomWeights(Dtype::kFloat32, 7, 2),
                               {.spec = &spec, .rows = 3001, .columns = 1001}));
  for (const double deviations : {-4.4, -2.0, 0.0, 0.5, 3.0, 4.4}) {
    const double above = std::erfc(deviations / std::numbers::sqrt2) / 2;
    const double count = std::ssize(values);
    EXPECT_NEAR(
        std::ranges::count_if(values, [&](float value) { return value > 0.02 * deviations; }),
        count * above, 3 * std::sqrt(count * above * (1 - above)))
        << deviations;
  }
}

TEST(RandomWeights, DependOnlyOnTheirPlace) {
  const TensorSpec spec{.name = "weight"};
  const auto source = RandomWeights(Dtype::kFloat32, 0, 1);
  const auto whole = *ReadAll(*source, {.spec = &spec, .rows = 4, .columns = 3});
  EXPECT_EQ(*ReadAll(*source, {.spec = &spec, .first_row = 1, .rows = 3, .columns = 3}),
            std::vector(whole.begin() + 3, whole.end()));
  EXPECT_NE(*ReadAll(*source, {.spec = &spec, .copy = 1, .rows = 4, .columns = 3}), whole);
}

TEST(CheckpointWeights, TurnsStackedAndTransposedTensorsIntoRows) {
  std::vector<float> data(2 * 3 * 4);
  std::iota(data.begin(), data.end(), 0.0F);
  ASSERT_OK_AND_ASSIGN(const Model model,
                       LoadModel(PutCheckpoint("{\"model_type\": \"unheard_of\"}",
                                               {{.name = "h.0.experts", .shape = {2, 3, 4}}}, data),
                                 {}));
  const auto source = CheckpointWeights(Dtype::kFloat32, *model.checkpoint(), "h.0.");
  TensorSpec spec{
      .name = "experts", .kind = TensorKind::kLinear, .shape = {3, 4}, .count = 2, .stacked = true};
  EXPECT_THAT(ReadAll(*source, {.spec = &spec, .copy = 1, .first_row = 2, .rows = 1, .columns = 4}),
              IsOkAndHolds(ElementsAre(20, 21, 22, 23)));
  spec.transposed = true;
  const Weight second_half{.spec = &spec, .copy = 1, .first_row = 2, .rows = 2, .columns = 3};
  EXPECT_THAT(ReadAll(*source, second_half), IsOkAndHolds(ElementsAre(14, 18, 22, 15, 19, 23)));

  spec.count = 3;
  EXPECT_THAT(ReadAll(*source, second_half), IsBadInput("24 values in the checkpoint, but 36"));
  spec.name = "absent";
  EXPECT_THAT(ReadAll(*source, second_half), IsBadInput("no tensor h.0.absent"));
}

TEST(CheckpointWeights, FindsStackedExpertsThatAreStoredOneByOne) {
  std::vector<float> data(3 * 4);
  std::iota(data.begin(), data.end(), 0.0F);
  ASSERT_OK_AND_ASSIGN(
      const Model model,
      LoadModel(PutCheckpoint("{\"model_type\": \"unheard_of\"}",
                              {{.name = "h.0.experts.1.gate_proj.weight", .shape = {2, 2}},
                               {.name = "h.0.experts.1.up_proj.weight", .shape = {2, 2}},
                               {.name = "h.0.experts.1.down_proj.weight", .shape = {2, 2}}},
                              data),
                {}));
  const auto source = CheckpointWeights(Dtype::kFloat32, *model.checkpoint(), "h.0.");
  // Only the stacked form is transposed.
  TensorSpec spec{.name = "experts.gate_up_proj",
                  .kind = TensorKind::kLinear,
                  .shape = {2, 4},
                  .count = 2,
                  .transposed = true,
                  .stacked = true,
                  .fused_parts = 2};
  Weight weight{.spec = &spec, .copy = 1, .rows = 2, .columns = 2};
  EXPECT_THAT(ReadAll(*source, weight), IsOkAndHolds(ElementsAre(0, 1, 2, 3)));
  weight.first_row = 2;
  EXPECT_THAT(ReadAll(*source, weight), IsOkAndHolds(ElementsAre(4, 5, 6, 7)));
  spec.name = "experts.down_proj";
  spec.fused_parts = 1;
  weight.first_row = 0;
  EXPECT_THAT(ReadAll(*source, weight), IsOkAndHolds(ElementsAre(8, 9, 10, 11)));
}

// Block 1 of a Llama whose weights are all `value`, but for the last.
absl::StatusOr<MeasureResult> MeasureConstantBlock(Quant quant, float value, float last) {
  const Model config = SmallLlama(8, 8);
  std::vector<StoredTensor> tensors = {
      {.name = "model.layers.1.input_layernorm.weight", .shape = {8}},
      {.name = "model.layers.1.post_attention_layernorm.weight", .shape = {8}}};
  for (const char* name : {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate",
                           "mlp.down", "mlp.up"}) {
    tensors.push_back(
        {.name = fmt::format("model.layers.1.{}_proj.weight", name), .shape = {8, 8}});
  }
  std::vector<float> data(2 * 8 + 7 * 64, value);
  data.back() = last;
  ASSIGN_OR_RETURN(const Model model,
                   LoadModel(PutCheckpoint(config.config()->text, tensors, data), {}));
  return Measure(
      model,
      {.format = {.quant = quant}, .block = 1, .device = DeviceChoice::kCpu, .real_weights = true});
}

TEST(RealWeights, GiveTheirOwnError) {
  // The one weight of 1/64 becomes 0, and all others are kept exactly.
  ASSERT_OK_AND_ASSIGN(const MeasureResult result, MeasureConstantBlock(Quant::kNf4, 1, 1.0F / 64));
  EXPECT_NEAR(result.results[0].accuracy.relative_error, 1.0 / 64 / std::sqrt(7 * 64 - 1), 1e-8);
}

TEST(RealWeights, AreNamedWhenNotFinite) {
  for (const Quant quant : {Quant::kNone, Quant::kInt8, Quant::kNf4, Quant::kFp8}) {
    for (const float bad :
         {std::numeric_limits<float>::quiet_NaN(), std::numeric_limits<float>::infinity()}) {
      EXPECT_THAT(MeasureConstantBlock(quant, 1, bad), IsBadInput("mlp.up_proj.weight"));
    }
  }
}

TEST(AvailableHostBytes, IsTheTightestLimit) {
  const std::string root = NewFolder();
  EXPECT_THAT(AvailableHostBytes(root), FailsWith(absl::StatusCode::kUnavailable, "meminfo"));

  Put(root + "/proc/meminfo", "MemTotal:       9000 kB\nMemAvailable:   8000 kB\n");
  Put(root + "/proc/self/limits", "Max address space         unlimited  unlimited  bytes\n");
  EXPECT_THAT(AvailableHostBytes(root), IsOkAndHolds(8000 * kKiB));

  Put(root + "/proc/self/cgroup", "4:memory:/docker/1\n0::/job/step\n");
  Put(root + "/sys/fs/cgroup/job/step/memory.max", "max\n");
  Put(root + "/sys/fs/cgroup/job/memory.max", "5000000\n");
  Put(root + "/sys/fs/cgroup/job/memory.current", "3000000\n");
  Put(root + "/sys/fs/cgroup/job/memory.stat", "active_file 1\ninactive_file 500000\n");
  EXPECT_THAT(AvailableHostBytes(root), IsOkAndHolds(2'500'000));

  // A container sees its own version 1 group at the top.
  Put(root + "/sys/fs/cgroup/memory/memory.limit_in_bytes", "2000000\n");
  Put(root + "/sys/fs/cgroup/memory/memory.usage_in_bytes", "100000\n");
  EXPECT_THAT(AvailableHostBytes(root), IsOkAndHolds(1'900'000));

  Put(root + "/proc/self/limits", "Max address space         1048576  unlimited  bytes\n");
  Put(root + "/proc/self/status", "VmSize:\t    1000 kB\n");
  EXPECT_THAT(AvailableHostBytes(root), IsOkAndHolds(24 * kKiB));
}

}  // namespace
}  // namespace blockfit
