#include "planner/engine/torch/features.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/layout/dtype.h"

namespace blockfit {

absl::Status ReadSpareExperts(const PastedSettings& pasted, std::string_view setting,
                              std::string_view member, Features& features) {
  constexpr int64_t kMostSpareExperts = 4096;
  ASSIGN_OR_RETURN(const std::optional<std::string> count, pasted.Text(setting, member));
  if (count == "0") return absl::OkStatus();
  return pasted.ReadCount(setting, member, kMostSpareExperts, features.spare_experts);
}

absl::Status ReadSharedFeatures(const PastedSettings& pasted, Adapters adapters,
                                Features& features) {
  constexpr int64_t kMostSlotsOrRank = 4096;
  RETURN_IF_ERROR(pasted.ReadCount("adapter_slots", "", kMostSlotsOrRank, adapters.slots));
  RETURN_IF_ERROR(pasted.ReadCount("adapter_rank", "", kMostSlotsOrRank, adapters.rank));
  adapters.fully_sharded = pasted.Has("sharded_adapters");
  if (pasted.Has("adapters")) features.adapters = adapters;

  std::string state = "auto";
  RETURN_IF_ERROR(pasted.ReadText("state_dtype", "", state));
  if (state != "auto") features.state_dtype = ParseDtype(state);
  if (state != "auto" && (!features.state_dtype || DtypeBits(*features.state_dtype) < 8)) {
    return BadInput("{}: '{}' is not a dtype of state", pasted.Flag("state_dtype"),
                    Abbreviate(state));
  }

  std::string towers;
  RETURN_IF_ERROR(pasted.ReadText("tower_split", "", towers));
  features.whole_towers = towers == "data";
  std::string task = "auto";
  RETURN_IF_ERROR(pasted.ReadText("task", "", task));
  features.pools =
      task != "auto" && task != "none" && task != "generate" && task != "transcription";
  ASSIGN_OR_RETURN(const std::optional<std::string> longer, pasted.Text("long_context"));
  features.long_context = longer == "1" || SameName(longer.value_or(""), "true");
  features.keeps_all_tokens = pasted.Has("keeps_all_tokens");
  RETURN_IF_ERROR(pasted.ReadText("attention_backend", "", features.attention_backend));
  absl::AsciiStrToLower(&features.attention_backend);
  RETURN_IF_ERROR(pasted.ReadCount("graph_batch", "", kMaxContextTokens, features.graph_batch));
  return pasted.ReadGibibytes("offload", features.offloaded_bytes);
}

}  // namespace blockfit
