#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "quant/layout/blockwise.h"
#include "quant/layout/code_tables.h"
#include "quant/layout/dtype.h"
#include "quant/layout/fp8.h"
#include "quant/layout/weight_format.h"

namespace blockfit {
namespace {

TEST(Dtype, EachNameLeadsBackToItsType) {
  for (const DtypeTraits& traits : kDtypes) {
    EXPECT_EQ(TraitsOf(traits.dtype).name, traits.name);
    EXPECT_EQ(ParseDtype(traits.name), traits.dtype);
    EXPECT_EQ(ParseDtype(traits.safetensors_name), traits.dtype);
  }
}

TEST(Dtype, ReadsWhatPeopleWrite) {
  for (const char* text : {"torch.float16", "Torch.Half", " fp16\r", "f16", "FLOAT16"}) {
    EXPECT_EQ(ParseDtype(text), Dtype::kFloat16) << text;
  }
  EXPECT_EQ(ParseDtype("bf16"), Dtype::kBfloat16);
  for (const char* text : {"", "auto", "torch.", "float17"}) {
    EXPECT_EQ(ParseDtype(text), std::nullopt) << text;
  }
}

TEST(Dtype, PacksNarrowTypesIntoWholeBytes) {
  EXPECT_EQ(DtypeBytes(Dtype::kFloat4E2M1, 3), 2);
  EXPECT_EQ(DtypeBytes(Dtype::kFloat6E2M3, 4), 3);
  EXPECT_EQ(DtypeBytes(Dtype::kFloat64, kMaxLayoutElements), kMaxLayoutElements * 8);
}

TEST(FourBitLayout, RoundsEachPartUp) {
  // One value past 256 blocks starts a byte, a block and a nested block.
  constexpr FourBitLayout kLayout{.elements = (64 * 256) + 1};
  EXPECT_EQ(kLayout.code_bytes(), 8193);
  EXPECT_EQ(kLayout.absmax_bytes(), 257);
  EXPECT_EQ(kLayout.nested_absmax_bytes(), 8);
  EXPECT_EQ(kLayout.bytes(), 8193 + 257 + 8 + 1092);
  EXPECT_EQ(BytesOf(WeightFormat::Nf4(Dtype::kFloat16), 1, kLayout.elements).total(),
            kLayout.bytes());
}

TEST(Fp8Layout, CountsItsCopies) {
  WeightFormat format{.layout = Layout::kFp8Tensor, .dtype = Dtype::kBfloat16};
  EXPECT_EQ(BytesOf(format, 10, 100).total(), 1004);
  format.cached_transpose = true;
  EXPECT_EQ(BytesOf(format, 10, 100).total(), 2004);
  format.keep_high_precision = true;
  EXPECT_EQ(BytesOf(format, 10, 100).total(), 4004);
}

TEST(Fp8Layout, TheLargestCodeDecodesToTheMaximum) {
  for (const Fp8Format format : {Fp8Format::kE4M3, Fp8Format::kE5M2}) {
    const Fp8Traits traits = TraitsOf(format);
    const int steps = 1 << traits.mantissa_bits;
    const int exponent = (traits.max_code / steps) - traits.exponent_bias - traits.mantissa_bits;
    EXPECT_EQ(std::ldexp(steps + (traits.max_code % steps), exponent), traits.max);
  }
}

TEST(WeightFormat, APartialTileHasAScaleOfItsOwn) {
  constexpr WeightFormat kBlocks{.layout = Layout::kScaled,
                                 .dtype = Dtype::kFloat8E4M3,
                                 .group_rows = 128,
                                 .group_columns = 128};
  // DeepSeek-V3's kv_a_proj_with_mqa is [576, 7168], with scales of [5, 56].
  EXPECT_EQ(BytesOf(kBlocks, 576, 7168).scales, 5 * 56 * 4);
  EXPECT_EQ(FormatName(kBlocks), "fp8-block128x128");
}

TEST(CodeTables, TheDynamicMapFollowsItsDefinition) {
  EXPECT_TRUE(std::ranges::is_sorted(kDynamicMap));
  EXPECT_EQ(kDynamicMap[127], 0);
  EXPECT_EQ(kDynamicMap[255], 1);
  size_t rank = 1;
  for (int exponent = 0; exponent <= 6; ++exponent) {
    const int parts = 1 << exponent;
    for (int part = 0; part < parts; ++part, ++rank) {
      const double centre = (0.1 + (0.9 * (part + 0.5) / parts)) * std::pow(10, exponent - 6);
      EXPECT_NEAR(kDynamicMap[127 + rank], centre, centre * 1e-6);
      EXPECT_EQ(kDynamicMap[127 - rank], -kDynamicMap[127 + rank]);
    }
  }
}

}  // namespace
}  // namespace blockfit
