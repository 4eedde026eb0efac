#include "quant/layout/dtype.h"

#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace blockfit {
namespace {

constexpr std::pair<std::string_view, Dtype> kAliases[] = {
    {"half", Dtype::kFloat16},        {"fp16", Dtype::kFloat16},
    {"float", Dtype::kFloat32},       {"fp32", Dtype::kFloat32},
    {"double", Dtype::kFloat64},      {"fp64", Dtype::kFloat64},
    {"fp8", Dtype::kFloat8E4M3},      {"fp8_e4m3", Dtype::kFloat8E4M3},
    {"e4m3", Dtype::kFloat8E4M3},     {"float8_e4m3", Dtype::kFloat8E4M3},
    {"fp8_e5m2", Dtype::kFloat8E5M2}, {"e5m2", Dtype::kFloat8E5M2},
    {"short", Dtype::kInt16},         {"long", Dtype::kInt64},
};

}  // namespace

std::optional<Dtype> ParseDtype(std::string_view text) {
  constexpr std::string_view kTorch = "torch.";
  text = absl::StripAsciiWhitespace(text);
  if (absl::StartsWithIgnoreCase(text, kTorch)) {
    text.remove_prefix(kTorch.size());
  }
  for (const DtypeTraits& traits : kDtypes) {
    if (absl::EqualsIgnoreCase(text, traits.safetensors_name) ||
        absl::EqualsIgnoreCase(text, traits.name)) {
      return traits.dtype;
    }
  }
  for (const auto& [alias, dtype] : kAliases) {
    if (absl::EqualsIgnoreCase(text, alias)) return dtype;
  }
  return std::nullopt;
}

}  // namespace blockfit
