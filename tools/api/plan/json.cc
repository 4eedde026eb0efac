#include "tools/api/plan/json.h"

#include <string_view>

#include "quant/layout/wire.h"
#include "tools/api/plan/speed.h"
#include "tools/api/plan/summary.h"
#include "tools/api/question.h"

namespace blockfit {
namespace {

using boost::json::array;
using boost::json::object;

// Boost's initializer lists build each member twice, and a plan has some seventy of them.
class Members {
 public:
  explicit Members(size_t count) : json_(count) {}

  template <typename Value>
  Members& Add(std::string_view key, Value&& value) {
    json_.emplace(key, std::forward<Value>(value));
    return *this;
  }
  object Done() { return std::move(json_); }

 private:
  object json_;
};

object SettingsJson(const PlanSettings& settings) {
  return Members(17)
      .Add("engine", EngineName(settings.engine))
      .Add("gpus", settings.gpus)
      .Add("replicas", settings.replicas)
      .Add("nodes", settings.nodes)
      .Add("tp", settings.tp)
      .Add("pp", settings.pp)
      .Add("dp_attention", settings.dp_attention)
      .Add("expert_parallel", settings.expert_parallel)
      .Add("context", settings.context)
      .Add("concurrency", settings.concurrency)
      .Add("dtype", DtypeName(settings.dtype))
      .Add("quant", settings.quant)
      .Add("kv_dtype", CacheDtypeName(settings))
      .Add("utilization", settings.utilization)
      .Add("max_batched_tokens", settings.max_batched_tokens)
      .Add("max_seqs", settings.max_seqs)
      .Add("eager", settings.eager)
      .Done();
}

array SuggestionsJson(const std::vector<Suggestion>& suggestions) {
  array json;
  for (const Suggestion& suggestion : suggestions) {
    json.push_back(object{{"change", suggestion.change},
                          {"flags", ToJsonArray(suggestion.flags)},
                          {"lossy", suggestion.lossy},
                          {"users", suggestion.users}});
  }
  return json;
}

boost::json::value LinkJson(const PlanResult& plan) {
  if (plan.link_elements == 0) return nullptr;
  object json;
  for (const Compression compression : kCompressions) {
    json[CompressionName(compression)] =
        OrNull(WireBytesPerToken(compression, plan.settings.dtype, plan.link_elements));
  }
  return json;
}

}  // namespace

object ToJson(const CacheLayout& cache) {
  array groups;
  for (const CacheGroup& group : cache.groups) {
    groups.push_back(Members(7)
                         .Add("kind", CacheGroupKindName(group.kind))
                         .Add("count", group.count)
                         .Add("layers", group.layers)
                         .Add("tokens_per_page", group.tokens_per_page)
                         .Add("window", group.window)
                         .Add("tokens_in_flight", group.tokens_in_flight)
                         .Add("states", group.states)
                         .Done());
  }
  return Members(6)
      .Add("pages", cache.pages)
      .Add("page_bytes", cache.page_bytes)
      .Add("reserved_pages", cache.reserved_pages)
      .Add("max_requests", cache.max_requests)
      .Add("shares_prefixes", cache.shares_prefixes)
      .Add("groups", std::move(groups))
      .Done();
}

object ToJson(const RankBudget& rank) {
  array lines;
  lines.reserve(rank.lines.size());
  for (const BudgetLine& line : rank.lines) {
    lines.push_back(Members(5)
                        .Add("name", line.term->name)
                        .Add("label", line.term->label)
                        .Add("bytes", line.bytes)
                        .Add("band_bytes", line.band_bytes)
                        .Add("modelled", line.term->modelled)
                        .Done());
  }
  return Members(14)
      .Add("gpu", rank.gpu)
      .Add("first_block", rank.first_block)
      .Add("end_block", rank.end_block)
      .Add("total_bytes", rank.total_bytes)
      .Add("weight_bytes", rank.weight_bytes)
      .Add("cache_bytes", rank.cache_bytes)
      .Add("activation_bytes", rank.activation_bytes)
      .Add("runtime_bytes", rank.runtime_bytes)
      .Add("graph_bytes", rank.graph_bytes)
      .Add("context_bytes", rank.context_bytes)
      .Add("reserved_bytes", rank.reserved_bytes)
      .Add("free_bytes", rank.free_bytes)
      .Add("band_bytes", rank.band_bytes)
      .Add("lines", std::move(lines))
      .Done();
}

object ToJson(const Gpu& gpu) {
  const std::string capability = ComputeCapabilityName(gpu.compute_capability);
  return {{"name", gpu.name},
          {"memory_bytes", gpu.memory_bytes},
          {"inferred", gpu.memory_inferred},
          {"compute_capability", capability.empty() ? nullptr : boost::json::value(capability)},
          {"vendor", gpu.vendor == GpuVendor::kAmd ? "amd" : "nvidia"},
          {"unified_memory", gpu.unified_memory},
          {"memory_gb_per_s", gpu.rates.memory_bytes / 1e9},
          {"tflops", gpu.rates.operations_16 / 1e12}};
}

void AddLaunchJson(const LaunchCommand& launch, object& json) {
  json["launch"] = ToJsonArray(launch.arguments);
  object& environment = json["launch_environment"].emplace_object();
  for (const auto& [name, value] : launch.environment) environment[name] = value;
  json["launch_line"] = ShellLine(launch);
}

object ToJson(const PlanResult& plan) {
  array ranks;
  ranks.reserve(plan.ranks.size());
  for (const RankBudget& rank : plan.ranks) ranks.push_back(ToJson(rank));
  object json = Members(25)
                    .Add("verdict", VerdictName(plan.verdict))
                    .Add("summary", Summary(plan))
                    .Add("users", plan.users)
                    .Add("users_low", plan.users_low)
                    .Add("users_high", plan.users_high)
                    .Add("max_concurrency", plan.max_concurrency)
                    .Add("kv_tokens", plan.kv_tokens)
                    .Add("max_context", plan.max_context)
                    .Add("binding", BindingName(plan.binding))
                    .Add("min_utilization", OrNull(plan.min_utilization))
                    .Add("num_blocks", OrNull(plan.num_blocks))
                    .Add("speed", SpeedJson(plan))
                    .Add("settings", SettingsJson(plan.settings))
                    .Add("ranks", std::move(ranks))
                    .Add("tightest_rank", plan.tightest_rank)
                    .Add("cache", ToJson(plan.cache))
                    .Add("link_bytes_per_token", LinkJson(plan))
                    .Add("extrapolated", plan.extrapolated)
                    .Add("estimated", plan.estimated)
                    .Add("assumptions", ToJsonArray(plan.assumptions))
                    .Add("warnings", ToJsonArray(plan.warnings))
                    .Add("suggestions", SuggestionsJson(plan.suggestions))
                    .Done();
  AddLaunchJson(plan.launch, json);
  return json;
}

}  // namespace blockfit
