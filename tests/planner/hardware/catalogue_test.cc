#include "planner/hardware/catalogue.h"

#include <string>
#include <utility>

#include "quant/base/units.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

const GpuCatalogue& BuiltIn() { return GpuCatalogue::BuiltIn(); }

TEST(CatalogueTest, HasAtLeast25CardsThatFindThemselves) {
  EXPECT_GE(BuiltIn().All().size(), 25);
  for (const Gpu& gpu : BuiltIn().All()) {
    EXPECT_THAT(BuiltIn().Find(gpu.name), IsOkAndHolds(gpu));
    EXPECT_EQ(gpu.compute_capability > 0, gpu.vendor == GpuVendor::kNvidia) << gpu.name;
  }
}

TEST(CatalogueTest, HoldsCudaTotalsNotNvidiaSmiFigures) {
  ASSERT_OK_AND_ASSIGN(const Gpu h100, BuiltIn().Find("h100-80gb"));
  EXPECT_EQ(FormatGiB(h100.memory_bytes), "79.19");
  EXPECT_FALSE(h100.memory_inferred);
  ASSERT_OK_AND_ASSIGN(const Gpu h200, BuiltIn().Find("h200"));
  EXPECT_LT(h200.memory_bytes, 143'771 * kMiB);
  EXPECT_TRUE(BuiltIn().Find("l4")->memory_inferred);
}

TEST(CatalogueTest, ResolvesTheDriversNames) {
  const std::pair<const char*, const char*> names[] = {
      {"NVIDIA A800-SXM4-80GB", "a800-80gb"},
      {"NVIDIA H20-3e", "h20-3e"},
      {"NVIDIA GH200 144G HBM3e", "gh200-144gb"},
      {"NVIDIA B300 SXM6 AC", "b300"},
      {"NVIDIA GeForce RTX 4070 Ti SUPER", "rtx-4070-ti-super"},
      {"AMD Instinct MI300X VF", "mi300x"},
      {"AMD Radeon RX 7900 XTX", "rx-7900-xtx"},
      {"7900xtx", "rx-7900-xtx"},
      {"NVIDIA H200 MIG 3g.71gb", "h200-mig-3g.71gb"},
      {"NVIDIA-A100-SXM4-40GB-MIG-1g.5gb+me", "a100-40gb-mig-1g.5gb"},
      {"h100-80gb-mig-1g.10gb", "h100-80gb-mig-1g.10gb"},
  };
  for (const auto& [typed, name] : names) {
    ASSERT_OK_AND_ASSIGN(const GpuChoice choice, ParseGpuChoice(typed, BuiltIn()));
    EXPECT_EQ(choice.gpu.name, name);
    EXPECT_FALSE(choice.count.has_value()) << typed;
  }
  // CUDA reports 69.8 GiB in that slice.
  EXPECT_NEAR(static_cast<double>(BuiltIn().Find("h200 mig 3g.71gb")->memory_bytes) / kGiB, 69.8,
              0.06);
  EXPECT_THAT(BuiltIn().Find("h100 mig 3g.20gb"), IsBadInput("3g.40gb"));
}

TEST(CatalogueTest, ReadsWhatPeopleType) {
  const struct {
    const char* typed;
    const char* name;
    std::optional<int64_t> count;
  } cases[] = {{"H100", "h100-80gb"},
               {"4xh100", "h100-80gb", 4},
               {" 8 x A100 80GB", "a100-80gb", 8},
               {"2×4090", "rtx-4090", 2},
               {"NVIDIA GeForce RTX 4090", "rtx-4090"},
               {"NVIDIA H100 80GB HBM3", "h100-80gb"},
               {"AMD Instinct MI300X", "mi300x"},
               {"2x16GB", "", 2}};
  for (const auto& [typed, name, count] : cases) {
    ASSERT_OK_AND_ASSIGN(const GpuChoice choice, ParseGpuChoice(typed, BuiltIn()));
    EXPECT_EQ(choice.gpu.name, name);
    EXPECT_EQ(choice.count, count);
  }
  EXPECT_EQ(ParseGpuChoice("24GB", BuiltIn())->gpu.memory_bytes, 24'000'000'000);
  EXPECT_EQ(ParseGpuChoice("24GiB", BuiltIn())->gpu.memory_bytes, 24 * kGiB);
}

TEST(CatalogueTest, AsksWhichWasMeant) {
  constexpr auto kNotFound = absl::StatusCode::kNotFound;
  EXPECT_THAT(BuiltIn().Find("a100"), FailsWith(kNotFound, "a100-40gb or a100-80gb"));
  EXPECT_THAT(BuiltIn().Find("rtx-4900"), FailsWith(kNotFound, "did you mean rtx-4090"));
  EXPECT_THAT(ParseGpuChoice("0xh100", BuiltIn()), IsBadInput("from 1"));
  EXPECT_THAT(ParseGpuChoice("99999999999999999999xh100", BuiltIn()), IsBadInput("65,536"));
  EXPECT_THAT(ParseGpuMemory("24"), IsBadInput("write a unit"));
}

TEST(CatalogueTest, AFileAddsAndReplacesCards) {
  ASSERT_OK_AND_ASSIGN(const GpuCatalogue mine, BuiltIn().With(R"({"version": 1, "gpus": [
      {"name": "Slice 3g", "memory": "39.5GiB", "compute_capability": "9.0", "aliases": ["mig"]},
      {"name": "H100", "memory": 1073741824, "compute_capability": 9}]})",
                                                               "mine.json"));
  EXPECT_EQ(mine.All().size(), BuiltIn().All().size() + 1);
  EXPECT_THAT(mine.Find("MIG"),
              IsOkAndHolds(Gpu{
                  .name = "Slice 3g", .memory_bytes = 79 * kGiB / 2, .compute_capability = 90}));
  EXPECT_EQ(mine.Find("h100-80gb")->memory_bytes, kGiB);
}

TEST(CatalogueTest, VariantsAndSlicesHaveRatesOfTheirOwn) {
  for (const Gpu& gpu : BuiltIn().All()) EXPECT_TRUE(gpu.rates.known()) << gpu.name;
  const Gpu whole = BuiltIn().Find("h100").value();
  const Gpu pcie = BuiltIn().Find("NVIDIA H100 PCIe").value();
  EXPECT_EQ(pcie.name, whole.name);
  EXPECT_EQ(VariantLabel(pcie), "h100-pcie");
  EXPECT_TRUE(whole.rates.fabric && !pcie.rates.fabric);
  EXPECT_LT(BuiltIn().Find("h100-mig-3g.40gb")->rates.memory_bytes, whole.rates.memory_bytes / 2);
  EXPECT_THAT(BuiltIn().With(R"({"version": 1, "gpus": [
      {"name": "new", "memory": "8GiB", "rates": {"tflops": 9}}]})",
                             "mine.json"),
              IsBadInput("memory_gb_per_s"));
}

TEST(CatalogueTest, AFileChangesOnlyWhatItStates) {
  ASSERT_OK_AND_ASSIGN(const GpuCatalogue mine, BuiltIn().With(R"({"version": 1, "gpus": [
      {"name": "t4", "memory": "15GiB"}, {"name": "gb10", "memory": "100GiB"},
      {"name": "mi300x", "memory": "190GiB"}, {"name": "l4", "aliases": ["small"]}]})",
                                                               "mine.json"));
  EXPECT_THAT(mine.Find("t4"), IsOkAndHolds(Gpu{.name = "t4",
                                                .memory_bytes = 15 * kGiB,
                                                .compute_capability = 75,
                                                .rates = BuiltIn().Find("t4")->rates}));
  EXPECT_THAT(mine.Find("dgx-spark"), IsOkAndHolds(Gpu{.name = "gb10",
                                                       .memory_bytes = 100 * kGiB,
                                                       .compute_capability = 121,
                                                       .unified_memory = true,
                                                       .rates = BuiltIn().Find("gb10")->rates}));
  EXPECT_EQ(mine.Find("mi300x")->vendor, GpuVendor::kAmd);
  EXPECT_EQ(mine.Find("small"), BuiltIn().Find("l4"));
}

TEST(CatalogueTest, AFileWithAMistakeNamesIt) {
  const auto with = [](const std::string& card) {
    return BuiltIn().With(R"({"version": 1, "gpus": [)" + card + "]}", "mine.json");
  };
  EXPECT_THAT(with(R"({"name": "x", "memroy": "1GiB"})"), IsBadInput("memory"));
  EXPECT_THAT(with(R"({"name": "x"})"), IsBadInput("gpus[0].memory is missing"));
  EXPECT_THAT(with(R"({"name": "x", "memory": 24})"), IsBadInput("gpus[0].memory"));
  EXPECT_THAT(with(R"({"name": "x", "memory": "1GiB", "compute_capability": 89})"),
              IsBadInput("8.9"));
  EXPECT_THAT(with(R"({"name": "-", "memory": "1GiB"})"), IsBadInput("names no card"));
  EXPECT_FALSE(BuiltIn().With(R"({"version": 2, "gpus": []})", "mine.json").ok());
}

}  // namespace
}  // namespace blockfit
