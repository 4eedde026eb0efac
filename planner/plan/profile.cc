#include "planner/plan/profile.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "planner/plan/engine_data.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

constexpr auto kSizings = std::to_array<Named<PoolSizing>>({
    {"profiled", PoolSizing::kProfiled},
    {"after_warmup", PoolSizing::kAfterWarmup},
    {"static_fraction", PoolSizing::kStaticFraction},
    {"petals", PoolSizing::kPetals},
});
constexpr auto kRunners = std::to_array<Named<Runner>>(
    {{"sorting_sampler", Runner::kSortingSampler}, {"v1", Runner::kV1}, {"v2", Runner::kV2}});

// The files are compiled in, and a test reads them all, so value() cannot fail in a release.
void Read(const JsonNode& node, bool& value) { value = node.Bool().value(); }
void Read(const JsonNode& node, int& value) { value = static_cast<int>(node.Int().value()); }
void Read(const JsonNode& node, int64_t& value) { value = node.Int().value(); }
void Read(const JsonNode& node, double& value) { value = node.Double().value(); }
void Read(const JsonNode& node, std::string& value) { value = node.Text().value(); }
void Read(const JsonNode& node, EngineVersion& value) {
  value = node.Parse(ParseEngineVersion).value();
}
void Read(const JsonNode& node, PoolSizing& value) {
  value = ParseName(kSizings, "sizing", node.String().value()).value();
}
void Read(const JsonNode& node, Runner& value) {
  value = ParseName(kRunners, "runner", node.String().value()).value();
}
void Read(const JsonNode& node, BatchDefaults& value) {
  value = {.from_bytes = static_cast<int64_t>(node["from_gib"].Double().value() * kGiB),
           .tokens = node["tokens"].Int().value(),
           .sequences = node["sequences"].Int().value(),
           .graph = node["graph"].IntOr(0).value(),
           .graph_from_tp4 = node["graph_from_tp4"].IntOr(0).value()};
}
void Read(const JsonNode& node, std::vector<std::pair<std::string, int>>& values) {
  values.clear();
  const auto members = node.Members().value();
  for (const auto& [key, member] : members) Read(member, values.emplace_back(key, 0).second);
}
template <typename Item>
void Read(const JsonNode& node, std::vector<Item>& values) {
  values.assign(node.size(), Item());
  for (size_t i = 0; i < values.size(); ++i) Read(node[i], values[i]);
}

// Overwrites the fields that `entry` names.
absl::StatusOr<EngineProfile> Amend(EngineProfile profile, const JsonNode& entry) {
  std::vector<std::string_view> keys;
  const auto field = [&](std::string_view key, auto& value) {
    keys.push_back(key);
    if (const JsonNode node = entry[key]; node.present()) Read(node, value);
  };
  field("from", profile.from);
  field("through", profile.through);
  field("measured_on", profile.measured_on);
  field("sizing", profile.sizing);
  field("runner", profile.runner);
  field("utilization", profile.utilization);
  field("batches", profile.batches);
  field("smallest_batch_on", profile.smallest_batch_on);
  field("charges_graphs", profile.charges_graphs);
  field("prefill_graphs", profile.prefill_graphs);
  field("group_ratio", profile.group_ratio);
  field("logs_request_tokens", profile.logs_request_tokens);
  field("overlaps_batches", profile.overlaps_batches);
  field("hybrid_prefix_caching", profile.hybrid_prefix_caching);
  field("cached_states", profile.cached_states);
  field("cached_mamba2_states", profile.cached_mamba2_states);
  field("caches_every_mamba_page", profile.caches_every_mamba_page);
  field("needs_state_per_sequence", profile.needs_state_per_sequence);
  field("least_capability", profile.least_capability);
  field("formats", profile.formats);
  field("amd_formats", profile.amd_formats);
  field("block_fp8_from", profile.block_fp8_from);
  field("keeps_mxfp4_scales", profile.keeps_mxfp4_scales);
  field("fp8_method", profile.fp8_method);
  field("eager_flags", profile.eager_flags);
  field("text_only_flags", profile.text_only_flags);
  field("attention_dp_flag", profile.attention_dp_flag);
  field("families", profile.families);
  field("float16_refused", profile.float16_refused);
  field("tables_on_every_stage", profile.tables_on_every_stage);
  field("sliding_pool_families", profile.sliding_pool_families);
  RETURN_IF_ERROR(entry.CheckKeys(keys));
  ASSIGN_OR_RETURN(const std::string_view through, entry["through"].String());
  profile.through_any_patch = std::ranges::count(through, '.') == 1;
  return profile;
}

template <EngineKind kKind>
const std::vector<EngineProfile>& Loaded() {
  static const auto* const kProfiles = [] {
    const JsonDocument file = EngineData(EngineKindName(kKind));
    const JsonNode entries = file.root()["profiles"];
    auto* all = new std::vector<EngineProfile>();
    for (size_t i = 0; i < entries.size(); ++i) {
      all->push_back(Amend(all->empty() ? EngineProfile() : all->back(), entries[i]).value());
    }
    return all;
  }();
  return *kProfiles;
}

std::string ShortName(const EngineVersion& version) {
  return version.patch == 0 ? absl::StrCat(version.major, ".", version.minor)
                            : VersionName(version);
}

}  // namespace

bool EngineProfile::Covers(const EngineVersion& version) const {
  EngineVersion compared = version;
  if (through_any_patch) compared.patch = 0;
  return from <= version && compared <= through;
}

std::string EngineProfile::Versions() const {
  if (from == through) return ShortName(from);
  return absl::StrCat(ShortName(from), " to ", ShortName(through));
}

std::span<const EngineProfile> EngineProfiles(EngineKind kind) {
  switch (kind) {
    case EngineKind::kVllm:
      return Loaded<EngineKind::kVllm>();
    case EngineKind::kSglang:
      return Loaded<EngineKind::kSglang>();
    case EngineKind::kPetals:
      break;
  }
  return Loaded<EngineKind::kPetals>();
}

const EngineProfile& NearestProfile(const Engine& engine) {
  const std::span<const EngineProfile> profiles = EngineProfiles(engine.kind);
  if (!engine.version) return profiles.back();
  const auto later = std::ranges::upper_bound(profiles, *engine.version, {}, &EngineProfile::from);
  return later == profiles.begin() ? *later : *(later - 1);
}

std::string_view EngineTitle(EngineKind kind) {
  static constexpr std::array<std::string_view, 3> kTitles = {"vLLM", "SGLang", "Petals"};
  return kTitles[static_cast<size_t>(kind)];
}

bool Lists(std::span<const std::string> list, std::string_view name) {
  return std::ranges::any_of(
      list, [name](std::string_view entry) { return entry == name || entry == "*"; });
}

}  // namespace blockfit
