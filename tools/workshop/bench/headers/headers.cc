// From a checkpoint folder to per-block sizes: reading the header, checking it, and holding it
// against the config. The argument is the number of tensors.

#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "benchmark/benchmark.h"
#include "fmt/format.h"
#include "planner/checkpoint/tensor_finder.h"
#include "planner/footprint/size.h"
#include "planner/inventory/inventory.h"
#include "planner/model/model.h"
#include "planner/source/source.h"
#include "quant/base/file.h"
#include "quant/base/status_macros.h"
#include "quant/file/checkpoint.h"
#include "quant/file/safetensors.h"
#include "quant/file/stored_type.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

// A Mixtral of 50 blocks, with as many experts as it takes. The data is a hole in the file.
absl::Status WriteCheckpoint(const std::filesystem::path& folder, int64_t tensor_count) {
  const std::string config = fmt::format(
      R"({{"model_type": "mixtral", "hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 8,
           "num_hidden_layers": 50, "num_local_experts": {}}})",
      (tensor_count / 50 - 5) / 3);
  ASSIGN_OR_RETURN(const Model model, Model::FromConfig(config));
  ASSIGN_OR_RETURN(const Inventory* inventory, model.inventory());
  std::vector<StoredTensor> tensors;
  int64_t data_bytes = 0;
  ForEachSpec(*inventory, [&](const std::string& prefix, const TensorSpec& spec) {
    for (int64_t copy = 0; copy < spec.count; ++copy) {
      tensors.push_back({StoredName(prefix, spec, copy),
                         StoredTypeOf(Dtype::kBfloat16),
                         {spec.shape.begin(), spec.shape.end()},
                         2 * spec.elements() / spec.count});
      data_bytes += tensors.back().bytes;
    }
  });
  const std::string header = EncodeSafetensorsHeader(tensors);
  std::filesystem::create_directory(folder);
  RETURN_IF_ERROR(WriteFile(folder / "model.safetensors", header));
  std::filesystem::resize_file(folder / "model.safetensors", header.size() + data_bytes);
  return WriteFile(folder / "config.json", config);
}

absl::Status SizeFolder(const std::string& folder) {
  ASSIGN_OR_RETURN(const Model model, LoadModel(folder));
  return Size(model, {}).status();
}

void HeadersToSizes(benchmark::State& state) {
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / fmt::format("blockfit-headers-{}", getpid());
  absl::Status status = WriteCheckpoint(folder, state.range(0));
  while (state.KeepRunning()) status.Update(SizeFolder(folder));
  if (!status.ok()) state.SkipWithError(status.ToString());
  std::filesystem::remove_all(folder);
}
BENCHMARK(HeadersToSizes)->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace blockfit
