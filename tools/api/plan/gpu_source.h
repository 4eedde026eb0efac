// Reads the GPUs that a request names.

#ifndef BLOCKFIT_TOOLS_API_PLAN_GPU_SOURCE_H_
#define BLOCKFIT_TOOLS_API_PLAN_GPU_SOURCE_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/hardware/catalogue.h"
#include "planner/hardware/gpu.h"
#include "quant/base/json.h"
#include "tools/api/environment.h"
#include "tools/api/option.h"

namespace blockfit {

// The cards of one machine.
struct GpuList {
  std::vector<Gpu> gpus;
  std::vector<int64_t> devices;  // The number that nvidia-smi gives each.
};

// The catalogue, with the cards of --gpu-file. Wherever a GPU is named, "local" stands for this
// machine's cards, if the environment may reach them.
class GpuSource {
 public:
  // Put it before any option that names a GPU.
  static Options<GpuSource> FileOption();

  const GpuCatalogue& catalogue() const { return extended_ ? *extended_ : GpuCatalogue::BuiltIn(); }

  // One kind of card, as ParseGpuChoice reads it. Of unequal local cards it is the smallest, since
  // every rank of an engine gets the same share.
  absl::StatusOr<GpuChoice> Read(const JsonNode& value, const Environment& environment) const;

  // The cards of one name: a single choice, or for "local", each kind with its count.
  absl::StatusOr<std::vector<GpuChoice>> Parse(std::string_view name,
                                               const Environment& environment) const;

  // "h100", "2xl4,16GiB", or a list of such.
  absl::StatusOr<std::vector<GpuChoice>> ReadChoices(const JsonNode& value,
                                                     const Environment& environment) const;

  // The same, card by card and in order.
  absl::StatusOr<GpuList> ReadList(const JsonNode& value, const Environment& environment) const;

 private:
  std::shared_ptr<const GpuCatalogue> extended_;
};

// Whether `name` stands for this machine's cards.
bool IsLocalGpuName(std::string_view name);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLAN_GPU_SOURCE_H_
