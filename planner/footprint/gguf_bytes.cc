#include "planner/footprint/gguf_bytes.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/units.h"
#include "quant/file/checkpoint.h"

namespace blockfit {

bool IsGguf(const Model& model) {
  return model.checkpoint() != nullptr && model.checkpoint()->format == CheckpointFormat::kGguf;
}

absl::StatusOr<GgufBytes> SumGguf(const Model& model, int blocks) {
  GgufBytes bytes = {.blocks = std::vector<int64_t>(static_cast<size_t>(blocks))};
  int64_t total = 0;
  for (const StoredTensor& tensor : model.checkpoint()->tensors) {
    std::string_view name = tensor.name;
    size_t block = 0;
    total += tensor.bytes;
    if (absl::ConsumePrefix(&name, "blk.") &&
        absl::SimpleAtoi(name.substr(0, name.find('.')), &block) && block < bytes.blocks.size()) {
      bytes.blocks[block] += tensor.bytes;
    } else {
      (absl::StrContains(name, "_embd") ? bytes.embeddings : bytes.head) += tensor.bytes;
    }
  }
  if (total > kMaxGpuBytes) {
    return BadInput("the weights are past a plan's limit of {}", FormatBytes(kMaxGpuBytes));
  }
  if (const auto empty = std::ranges::find(bytes.blocks, 0); empty != bytes.blocks.end()) {
    return BadInput("{} has no tensor of block {}, so its weights are unknown", model.name(),
                    empty - bytes.blocks.begin());
  }
  return bytes;
}

}  // namespace blockfit
