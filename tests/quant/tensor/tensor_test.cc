#include "quant/tensor/tensor.h"

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <memory>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "quant/base/json.h"
#include "quant/layout/blockwise.h"
#include "quant/layout/dtype.h"
#include "quant/layout/fp8.h"
#include "quant/layout/int8.h"
#include "quant/tensor/delayed_scaling.h"
#include "quant/tensor/fp8_tensor.h"
#include "quant/tensor/quantized.h"
#include "tests/quant/tensor/fixture.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::FloatNear;
using ::testing::Pointwise;

TEST(TensorTest, ShapesAreChecked) {
  EXPECT_THAT(ElementCount({}), IsOkAndHolds(1));
  EXPECT_THAT(ElementCount(Shape{3, 0, 5}), IsOkAndHolds(0));
  EXPECT_THAT(ElementCount(Shape{3, -1}), IsBadInput("[3, -1] is negative"));
  EXPECT_THAT(ElementCount(Shape{1LL << 40, 0, 1LL << 40}), IsBadInput("too large"));
}

TEST(QuantizedTest, AgreesWithBitsandbytes) {
  const JsonDocument fixture = ReadFixture("tests/quant/tensor/bitsandbytes.json");
  ASSERT_OK_AND_ASSIGN(const std::vector<JsonNode> cases, fixture.root()["cases"].Items());
  ASSERT_EQ(cases.size(), 3);
  for (const JsonNode& expected : cases) {
    const Tensor weight = FixtureTensor(expected["weight"]);
    SCOPED_TRACE(DtypeName(weight.dtype()));

    ASSERT_OK_AND_ASSIGN(const Int8Tensor int8, Int8Tensor::Quantize(weight.view()));
    ExpectIdentical(int8.codes, FixtureTensor(expected["int8"]["codes"]));
    ExpectIdentical(int8.absmax, FixtureTensor(expected["int8"]["absmax"]));
    ExpectIdentical(int8.Dequantize(int8.dtype).value(),
                    FixtureTensor(expected["int8"]["decoded"]));

    const JsonNode state = expected["nf4"];
    const Nf4Tensor theirs{weight.dtype(),
                           weight.shape(),
                           FixtureTensor(state["codes"]),
                           FixtureTensor(state["absmax"]),
                           FixtureTensor(state["nested_absmax"]),
                           static_cast<float>(state["offset"].Double().value())};
    ExpectIdentical(theirs.Dequantize(theirs.dtype).value(), FixtureTensor(state["decoded"]));
    ASSERT_OK_AND_ASSIGN(const Nf4Tensor ours, Nf4Tensor::Quantize(weight.view()));
    ExpectIdentical(ours.codes, theirs.codes);
    // Its offset is summed in float32, and on the CPU its 8-bit codes are not always the nearest.
    EXPECT_THAT(ours.offset, FloatEq(theirs.offset));
    EXPECT_THAT(NumbersOf(ours.nested_absmax),
                Pointwise(FloatNear(1e-8F), NumbersOf(theirs.nested_absmax)));
    EXPECT_THAT(NumbersOf(ours.absmax), Pointwise(FloatNear(1), NumbersOf(theirs.absmax)));
  }
}

TEST(QuantizedTest, Nf4FollowsTheCudaRuleForTiesZerosAndOddCounts) {
  // 0.0397... is the midpoint of codes 7 and 8.
  const float tie = 0.0795803F / 2;
  const Tensor odd = MakeTensor({3}, {tie, std::nextafter(tie, 1.0F), -1});
  EXPECT_THAT(NumbersOf(Nf4Tensor::Quantize(odd.view())->codes), ElementsAre(0x78, 0x07));

  ASSERT_OK_AND_ASSIGN(const Nf4Tensor zeros, Nf4Tensor::Quantize(MakeTensor({3}, {0}).view()));
  EXPECT_THAT(NumbersOf(zeros.codes), Each(0));
  EXPECT_THAT(NumbersOf(zeros.Dequantize(Dtype::kFloat32).value()), Each(0));
}

TEST(QuantizedTest, Int8RoundsHalvesToEven) {
  const Tensor halves = MakeTensor({1, 4}, {127, 0.5F, 1.5F, 2.5F});
  EXPECT_THAT(NumbersOf(Int8Tensor::Quantize(halves.view())->codes), ElementsAre(127, 0, 2, 2));
}

TEST(QuantizedTest, HoldsTheBytesThatTheLayoutsPredict) {
  const Tensor weight = MakeTensor({129, 131}, {1, -2, 3}, Dtype::kBfloat16);
  const int64_t n = weight.elements();
  EXPECT_EQ(Nf4Tensor::Quantize(weight.view())->bytes(), FourBitLayout{n}.bytes());
  EXPECT_EQ(Int8Tensor::Quantize(weight.view())->bytes(), (Int8Layout{129, 131}.bytes()));
  EXPECT_EQ(Blockwise8BitTensor::Quantize(weight.view())->bytes(), Blockwise8BitLayout{n}.bytes());
  for (bool cached : {false, true}) {
    EXPECT_EQ(Fp8Tensor::Quantize(weight.view(), {.cache_transpose = cached})->bytes(),
              (Fp8Layout{n, cached}.bytes()));
  }
}

TEST(Fp8TensorTest, AgreesWithPyTorchOnEveryTie) {
  const JsonDocument fixture = ReadFixture("tests/quant/tensor/float8.json");
  for (Fp8Format format : {Fp8Format::kE4M3, Fp8Format::kE5M2}) {
    const JsonNode expected = fixture.root()["cases"][static_cast<size_t>(format)];
    // The values reach the format's maximum, so the scale is 1.
    ASSERT_OK_AND_ASSIGN(const Fp8Tensor tensor,
                         Fp8Tensor::Quantize(FixtureTensor(expected["values"]).view(), {format}));
    EXPECT_EQ(tensor.scale_inv(), 1);
    ExpectIdentical(tensor.codes(), FixtureTensor(expected["codes"]));
    ExpectIdentical(tensor.Dequantize(Dtype::kBfloat16).value(),
                    FixtureTensor(expected["decoded"]));
  }
}

TEST(Fp8TensorTest, CurrentScalingMapsTheAmaxToTheMaximum) {
  const auto scale_inv = [](float amax, const Fp8Options& options = {}) {
    return Fp8Tensor::Quantize(MakeTensor({2}, {-amax, 0}).view(), options)->scale_inv();
  };
  EXPECT_EQ(scale_inv(3.5F), 1 / 128.0F);
  EXPECT_EQ(scale_inv(3.5F, {Fp8Format::kE5M2}), 1 / 16384.0F);
  EXPECT_EQ(scale_inv(4, {.power_of_two_scale = true}), 1 / 64.0F);
  EXPECT_EQ(scale_inv(0), 1);
  EXPECT_EQ(scale_inv(INFINITY), 1);
  EXPECT_EQ(scale_inv(1e-40F), 1 / FLT_MAX);
}

TEST(Fp8TensorTest, DelayedScalingLagsOneStepAndSaturates) {
  ASSERT_OK_AND_ASSIGN(DelayedScaling delayed, DelayedScaling::Create({}));
  ASSERT_OK_AND_ASSIGN(Fp8Tensor tensor,
                       Fp8Tensor::Quantize(MakeTensor({2}, {7, 1}).view(), {}, &delayed));
  EXPECT_EQ(tensor.scale_inv(), 1);
  delayed.EndStep();
  ASSERT_OK(tensor.Write(MakeTensor({2}, {-14, 1}).view(), &delayed));
  EXPECT_THAT(NumbersOf(tensor.Dequantize(Dtype::kFloat32).value()), ElementsAre(-7, 1));
  delayed.EndStep();
  EXPECT_EQ(delayed.scale(), 32);

  EXPECT_THAT(Fp8Tensor::Quantize(MakeTensor({1}, {1}).view(), {Fp8Format::kE5M2}, &delayed),
              IsBadInput("is for float8_e4m3fn"));
}

TEST(DelayedScalingTest, RemembersItsHistoryAndNoMore) {
  const auto scales = [](const DelayedScalingOptions& options, const std::vector<float>& steps) {
    DelayedScaling delayed = DelayedScaling::Create(options).value();
    std::vector<float> result;
    for (float amax : steps) {
      delayed.Observe(amax);
      delayed.Observe(amax / 2);
      delayed.EndStep();
      result.push_back(delayed.scale());
    }
    return result;
  };
  EXPECT_THAT(scales({.history_length = 3}, {56, 7, 14, 7, 7, 7}),
              ElementsAre(8, 8, 8, 32, 32, 64));
  EXPECT_THAT(scales({.margin = 1, .amax_rule = AmaxRule::kMostRecent}, {56, 7}),
              ElementsAre(4, 32));
  EXPECT_THAT(scales({.history_length = 1}, {7, 0, INFINITY, 14}), ElementsAre(64, 64, 64, 32));
  EXPECT_THAT(DelayedScaling::Create({.history_length = 0}), IsBadInput("history_length"));
  EXPECT_THAT(DelayedScaling::Create({.margin = -1}), IsBadInput("margin"));
}

class TransposeCacheTest : public testing::Test {
 protected:
  // The codes of 448, 1, 2, 4, 8 and 16 under a scale of 1.
  Tensor matrix = MakeTensor({2, 3}, {448, 1, 2, 4, 8, 16});
  Fp8Tensor tensor = Fp8Tensor::Quantize(matrix.view(), {.cache_transpose = true}).value();
};

TEST_F(TransposeCacheTest, IsOptIn) {
  ASSERT_OK_AND_ASSIGN(Fp8Tensor plain, Fp8Tensor::Quantize(matrix.view()));
  ExpectIdentical(*plain.Transposed().value(), *tensor.Transposed().value());
  EXPECT_EQ(plain.bytes(), 10);
  EXPECT_EQ(tensor.bytes(), 16);
  EXPECT_EQ(tensor.Transposed().value(), tensor.Transposed().value());
}

TEST_F(TransposeCacheTest, EveryWriteDropsIt) {
  const std::shared_ptr<const Tensor> before = tensor.Transposed().value();
  ASSERT_OK(tensor.WriteRows(1, MakeTensor({1, 3}, {0, 1, 1000}).view()));
  EXPECT_EQ(tensor.bytes(), 10);
  EXPECT_THAT(NumbersOf(*tensor.Transposed().value()),
              ElementsAre(0x7E, 0, 0x38, 0x38, 0x40, 0x7E));
  EXPECT_THAT(NumbersOf(*before), ElementsAre(0x7E, 0x48, 0x38, 0x50, 0x40, 0x58));
  EXPECT_EQ(before->shape(), (Shape{3, 2}));

  EXPECT_TRUE(tensor.has_cached_transpose());
  ASSERT_OK(tensor.Write(MakeTensor({2, 3}, {-1}).view()));
  EXPECT_FALSE(tensor.has_cached_transpose());
  EXPECT_THAT(NumbersOf(*tensor.Transposed().value()), Each(0xFE));
}

TEST_F(TransposeCacheTest, ARefusedWriteChangesNothing) {
  EXPECT_THAT(tensor.Write(MakeTensor({3, 2}, {1}).view()), IsBadInput("[3, 2]"));
  EXPECT_THAT(tensor.WriteRows(2, MakeTensor({1, 3}, {1}).view()), IsBadInput("at row 2"));
  EXPECT_THAT(tensor.WriteRows(-1, MakeTensor({1, 3}, {1}).view()), IsBadInput("at row -1"));
  EXPECT_THAT(tensor.Write(Tensor::Allocate(Dtype::kInt32, {2, 3})->view()), IsBadInput("int32"));
  EXPECT_TRUE(tensor.has_cached_transpose());
  ExpectIdentical(tensor.Dequantize(Dtype::kFloat32).value(), matrix);
}

TEST_F(TransposeCacheTest, NeedsAMatrix) {
  EXPECT_THAT(Fp8Tensor::Quantize(MakeTensor({4}, {1}).view(), {.cache_transpose = true}),
              IsBadInput("only a matrix"));
}

}  // namespace
}  // namespace blockfit
