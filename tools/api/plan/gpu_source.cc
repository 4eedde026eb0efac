#include "tools/api/plan/gpu_source.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <memory>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "cuda/driver.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

// In nvidia-smi's order.
absl::StatusOr<std::vector<Gpu>> LocalCards(const GpuCatalogue& catalogue,
                                            const Environment& environment) {
  if (!environment.policy().local_files) {
    return Error(absl::StatusCode::kPermissionDenied, "this machine's GPUs cannot be named here");
  }
  ASSIGN_OR_RETURN(std::vector<LocalGpu> cards, ListLocalGpus());
  std::ranges::stable_sort(cards, {}, &LocalGpu::pci_address);
  std::vector<Gpu> gpus;
  for (const LocalGpu& card : cards) {
    Gpu& gpu = gpus.emplace_back(catalogue.Find(card.name).value_or(Gpu{.name = card.name}));
    gpu.memory_bytes = card.total_bytes;
    gpu.memory_inferred = false;
    gpu.compute_capability = card.compute_major * 10 + card.compute_minor;
  }
  return gpus;
}

// The driver shows only these, so a command that pins local cards must keep to their numbers.
std::vector<int64_t> VisibleDevices() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  std::vector<int64_t> devices;
  for (const std::string_view word : absl::StrSplit(visible == nullptr ? "" : visible, ',')) {
    if (int64_t device = 0; absl::SimpleAtoi(word, &device)) devices.push_back(device);
  }
  std::ranges::sort(devices);
  return devices;
}

absl::StatusOr<std::vector<std::string>> ReadGpuNames(const JsonNode& value) {
  ASSIGN_OR_RETURN(const std::vector<std::string> items, ReadStrings(value));
  std::vector<std::string> names;
  for (const std::string& item : items) {
    for (const std::string_view name : absl::StrSplit(item, ',', absl::SkipWhitespace())) {
      names.emplace_back(name);
      if (std::ssize(names) > kMaxGpus) return names;  // Enough to be refused.
    }
  }
  if (names.empty()) return value.Error("name at least one GPU");
  return names;
}

}  // namespace

bool IsLocalGpuName(std::string_view name) {
  return SameName(absl::StripAsciiWhitespace(name), "local");
}

Options<GpuSource> GpuSource::FileOption() {
  return {{{.name = "gpu_file",
            .type = OptionType::kJsonFile,
            .value_name = "FILE",
            .help = "Cards to add to the catalogue"},
           [](const JsonNode& value, Environment& environment, GpuSource& source) -> absl::Status {
             ASSIGN_OR_RETURN(const JsonDocument file, environment.ReadJson(value));
             ASSIGN_OR_RETURN(GpuCatalogue extended, source.catalogue().With(file.root()));
             source.extended_ = std::make_shared<const GpuCatalogue>(std::move(extended));
             return absl::OkStatus();
           }}};
}

absl::StatusOr<GpuChoice> GpuSource::Read(const JsonNode& value,
                                          const Environment& environment) const {
  return value.Parse([&](std::string_view name) -> absl::StatusOr<GpuChoice> {
    if (!IsLocalGpuName(name)) return ParseGpuChoice(name, catalogue());
    ASSIGN_OR_RETURN(const std::vector<Gpu> cards, LocalCards(catalogue(), environment));
    return GpuChoice{.gpu = std::ranges::min(cards, {}, &Gpu::memory_bytes)};
  });
}

absl::StatusOr<std::vector<GpuChoice>> GpuSource::Parse(std::string_view name,
                                                        const Environment& environment) const {
  std::vector<GpuChoice> kinds;
  if (!IsLocalGpuName(name)) {
    ASSIGN_OR_RETURN(kinds.emplace_back(), ParseGpuChoice(name, catalogue()));
    return kinds;
  }
  ASSIGN_OR_RETURN(const std::vector<Gpu> cards, LocalCards(catalogue(), environment));
  for (const Gpu& card : cards) {
    if (std::ranges::count(kinds, card, &GpuChoice::gpu) > 0) continue;
    kinds.push_back({.gpu = card, .count = std::ranges::count(cards, card)});
  }
  return kinds;
}

absl::StatusOr<std::vector<GpuChoice>> GpuSource::ReadChoices(
    const JsonNode& value, const Environment& environment) const {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ReadGpuNames(value));
  std::vector<GpuChoice> choices;
  int64_t total = 0;
  for (const std::string& name : names) {
    absl::StatusOr<std::vector<GpuChoice>> kinds = Parse(name, environment);
    if (!kinds.ok()) return value.Locate(kinds.status());
    for (GpuChoice& kind : *kinds) {
      total += kind.count.value_or(1);
      choices.push_back(std::move(kind));
    }
    if (total > kMaxGpus) {
      return value.Locate(BadInput("that is past the limit of {}", FormatCount(kMaxGpus, "GPU")));
    }
  }
  return choices;
}

absl::StatusOr<GpuList> GpuSource::ReadList(const JsonNode& value,
                                            const Environment& environment) const {
  ASSIGN_OR_RETURN(const std::vector<GpuChoice> choices, ReadChoices(value, environment));
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ReadGpuNames(value));
  GpuList list;
  if (names.size() == 1 && IsLocalGpuName(names.front())) {
    ASSIGN_OR_RETURN(list.gpus, LocalCards(catalogue(), environment));
    list.devices = VisibleDevices();
  } else {
    for (const auto& [gpu, count] : choices) {
      list.gpus.insert(list.gpus.end(), static_cast<size_t>(count.value_or(1)), gpu);
    }
  }
  if (list.devices.size() != list.gpus.size()) {
    list.devices.resize(list.gpus.size());
    std::iota(list.devices.begin(), list.devices.end(), 0);
  }
  return list;
}

}  // namespace blockfit
