#include <array>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <string>

#include "absl/status/status.h"
#include "quant/base/checked.h"
#include "quant/base/errors.h"
#include "quant/base/file.h"
#include "quant/base/names.h"
#include "quant/base/plugin.h"
#include "quant/base/text.h"
#include "quant/base/units.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

TEST(Checked, RemembersOverflow) {
  EXPECT_THAT((Checked(6) * 7 + 1).Value("x"), IsOkAndHolds(43));
  const Checked huge = Checked(int64_t{1} << 62) * 2;
  EXPECT_THAT((huge * 0 + 1).Value("the size"), IsBadInput("the size overflows"));
  EXPECT_TRUE(CeilDiv(huge, 64).overflowed());
  EXPECT_TRUE(RoundUp(Checked(INT64_MAX), 64).overflowed());
  EXPECT_TRUE((Checked(1) / 0).overflowed());
}

TEST(Units, Sizes) {
  EXPECT_THAT(ParseSize("24GiB"), IsOkAndHolds(25'769'803'776));
  EXPECT_THAT(ParseSize(" 24 gb "), IsOkAndHolds(24'000'000'000));
  EXPECT_THAT(ParseSize("1.5MiB"), IsOkAndHolds(1'572'864));
  EXPECT_THAT(ParseSize("25250627584"), IsOkAndHolds(25'250'627'584));
  EXPECT_THAT(ParseSize("24G"), IsBadInput("24GiB"));
  for (const char* text : {"", "GiB", "-1GiB", "2000000.5", "1e30GB", "9999999999TiB", "nan"}) {
    EXPECT_THAT(ParseSize(text), IsBadInput("not a size")) << text;
  }
}

TEST(Units, TokenCountsFollowVllm) {
  EXPECT_THAT(ParseTokenCount("128K"), IsOkAndHolds(131'072));
  EXPECT_THAT(ParseTokenCount("25.6k"), IsOkAndHolds(25'600));
  EXPECT_THAT(ParseTokenCount("1M"), IsOkAndHolds(1'048'576));
  EXPECT_THAT(ParseTokenCount("4096.0"), IsOkAndHolds(4096));
  EXPECT_THAT(ParseTokenCount("32kb"), IsBadInput("not a number of tokens"));
}

TEST(Units, ASmallSizeNeedsItsUnit) {
  for (const char* text : {"20", "20.0", "0.5", "2048", "81559", "299999"}) {
    EXPECT_THAT(ParseSize(text), IsBadInput(std::string(text) + "GiB"));
  }
  EXPECT_THAT(ParseSize("0"), IsOkAndHolds(0));
  EXPECT_THAT(ParseSize("20B"), IsOkAndHolds(20));
  EXPECT_THAT(ParseSize("1048576"), IsOkAndHolds(kMiB));
  EXPECT_THAT(ParseSize("2e9"), IsOkAndHolds(2'000'000'000));
  EXPECT_THAT(ParseFileSize("200000"), IsOkAndHolds(200'000));
  EXPECT_THAT(ParseFileSize("5000"), IsBadInput("no unit"));
}

TEST(Units, SeparatorsAreRefusedWithWhatToWrite) {
  EXPECT_THAT(ParseTokenCount("32.000"), IsBadInput("thousands or decimals; write 32000 or 32"));
  EXPECT_THAT(ParseTokenCount("1.500k"), IsBadInput("write 1500k or 1.5k"));
  EXPECT_THAT(ParseTokenCount("1.024K"), IsBadInput("write 1024K"));
  for (const char* text : {"32,768", "32.768", "32 768", "32\u00A0768", "32_768", "32'768"}) {
    EXPECT_THAT(ParseTokenCount(text), IsBadInput("write 32768")) << text;
    EXPECT_THAT(ParseInteger(text), IsBadInput("write 32768")) << text;
  }
  EXPECT_THAT(ParseTokenCount("1.048.576"), IsBadInput("write 1048576"));
  EXPECT_THAT(ParseSize("1.500 MiB"), IsBadInput("write 1500MiB or 1.5MiB"));
  EXPECT_THAT(ParseSize("24,564MiB"), IsBadInput("write 24564MiB"));
  EXPECT_THAT(ParseSize("1,5GiB"), IsBadInput("decimal comma; write 1.5GiB"));
  EXPECT_THAT(ParseNumber("0,900"), IsBadInput("write 0.900"));
}

TEST(Units, APointThatCannotMeanThousandsIsADecimalPoint) {
  EXPECT_THAT(ParseTokenCount("32.768k"), IsOkAndHolds(32'768));
  EXPECT_THAT(ParseTokenCount("4096.000"), IsOkAndHolds(4096));
  EXPECT_THAT(ParseSize("1.125GiB"), IsOkAndHolds(1152 * kMiB));
  EXPECT_THAT(ParseSize("0.500MiB"), IsOkAndHolds(512 * kKiB));
  EXPECT_THAT(ParseNumber("2.490"), IsOkAndHolds(2.49));
}

TEST(Units, Formatting) {
  EXPECT_EQ(FormatBytes(16'060'522'496), "14.96 GiB");
  EXPECT_EQ(FormatBytes(-3 * kMiB), "-3.0 MiB");
  EXPECT_EQ(FormatCount(-131'072), "-131,072");
  EXPECT_EQ(FormatCount(1, "user"), "1 user");
}

TEST(Names, TakeAnyCaseAndSuggest) {
  constexpr auto kTable = std::to_array<Named<int>>({{"fp8_e4m3", 1}, {"fp8", 1}, {"auto", 2}});
  EXPECT_THAT(ParseName(kTable, "dtype", "FP8-E4M3"), IsOkAndHolds(1));
  EXPECT_THAT(ParseName(kTable, "dtype", "atuo"), IsBadInput("did you mean 'auto'?"));
  EXPECT_THAT(ParseName(kTable, "dtype", "zzz"), IsBadInput("use one of fp8_e4m3, auto"));
}

TEST(Text, StaysText) {
  EXPECT_EQ(Printable("é\x1b[2J\n\xC2\x9B\xFF"), R"(é\x1b[2J\x0a\x9b)");
  EXPECT_EQ(ShellQuote("org/model-1.5"), "org/model-1.5");
  EXPECT_EQ(ShellQuote("it's $HOME"), R"('it'\''s $HOME')");
  EXPECT_EQ(ShellQuote(""), "''");
}

TEST(File, WritesWholeAndReadsToALimit) {
  const std::string folder = testing::TempDir() + "/é folder";
  std::filesystem::create_directory(folder);
  ASSERT_OK(WriteFile(folder + "/f", "12345"));
  EXPECT_THAT(ReadFile(folder + "/f", 5), IsOkAndHolds("12345"));
  EXPECT_THAT(ReadFile(folder + "/f", 4), IsBadInput("limit of 4 B"));
  EXPECT_THAT(ReadFile(folder), IsBadInput("Is a directory"));
  EXPECT_THAT(ReadFile(folder + "/g"), FailsWith(absl::StatusCode::kNotFound, "/g: No such file"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST(Plugin, AMissingOneIsNamed) {
  const absl::Status status = LoadPlugin("a/libnone.so", "blockfit_none").status();
  EXPECT_THAT(status, FailsWith(absl::StatusCode::kUnavailable, "lib/libnone.so is missing"));
  EXPECT_TRUE(IsEnvironmentFailure(status));
}

}  // namespace
}  // namespace blockfit
