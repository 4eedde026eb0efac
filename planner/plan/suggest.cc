#include "planner/plan/suggest.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "fmt/format.h"
#include "planner/engine/profile.h"
#include "planner/plan/layouts.h"
#include "planner/plan/plan.h"
#include "planner/speed/speed.h"
#include "quant/base/checked.h"
#include "quant/base/limits.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

using absl::StrCat;

class Suggester {
 public:
  Suggester(const Model& model, PlanRequest request, const PlanResult& result)
      : model_(model), request_(std::move(request)), result_(result), settings_(result.settings) {
    request_.suggest = false;
  }

  std::vector<Suggestion> Run() && {
    Utilization();
    if (NearestProfile(settings_.engine).Has("max-seqs")) {
      Sequences();
    } else {
      CacheTokens();
    }
    if (!request_.text_only) {
      Try({"Serve text only", {"--text-only"}}, [](auto& next) { next.text_only = true; });
    }
    if (!settings_.eager) {
      Try({"Do without CUDA graphs", {"--eager"}}, [](auto& next) { next.eager = true; });
    }
    const auto place = std::ssize(found_);
    const bool distant = MoreGpus() > 2 * settings_.gpus;
    ShorterContext();
    Quantize();
    // Someone with two cards would rather hear what fits on those than that eight would do.
    if (distant) std::rotate(found_.begin() + place, found_.begin() + place + 1, found_.end());
    if (found_.empty() && result_.users_low > 0) {
      Try({StrCat("Serve ", FormatCount(result_.users_low, "user")),
           {"--concurrency", StrCat(result_.users_low)}},
          [this](auto& next) { next.concurrency = result_.users_low; });
    }
    return std::move(found_);
  }

 private:
  bool Try(Suggestion suggestion, absl::FunctionRef<void(PlanRequest&)> change) {
    PlanRequest next = request_;
    change(next);
    const absl::StatusOr<PlanResult> plan = Plan(model_, next);
    if (!plan.ok() || plan->verdict != Verdict::kFits) return false;
    suggestion.users = plan->users;
    found_.push_back(std::move(suggestion));
    return true;
  }

  // The nearest hundredth that works: up for more cache, or down to leave room for start-up.
  void Utilization() {
    if (!result_.min_utilization) return;
    const auto least = static_cast<int>(std::ceil(*result_.min_utilization * 100 - 1e-6));
    const auto current = static_cast<int>(settings_.utilization * 100 + 1e-6);
    const auto attempt = [this](double value) {
      const std::string_view verb = value > settings_.utilization ? "Raise" : "Lower";
      return Try({fmt::format("{} the utilization to {}", verb, value),
                  {"--utilization", fmt::to_string(value)}},
                 [value](auto& next) { next.utilization = value; });
    };
    for (int percent = std::max(least, current); percent >= least; --percent) {
      if (attempt(percent / 100.0)) return;
    }
    attempt(*result_.min_utilization);
  }

  // Up to what the users need, or down by halves to shrink the sampler and the graphs.
  void Sequences() {
    const int64_t needed =
        CeilDiv(settings_.concurrency, settings_.replicas * settings_.dp_attention);
    int64_t limit = settings_.max_seqs;
    while (limit != needed) {
      limit = std::max(limit / 2, needed);
      if (Try({StrCat(limit > settings_.max_seqs ? "Raise" : "Lower", " the sequence limit to ",
                      FormatCount(limit)),
               {"--max-seqs", StrCat(limit)}},
              [limit](auto& next) { next.max_seqs = limit; })) {
        return;
      }
    }
  }

  // For an engine whose cache, and not a sequence limit, is what the user sets.
  void CacheTokens() {
    const int64_t tokens = CeilDiv(settings_.concurrency, settings_.replicas) * settings_.context;
    Try({StrCat("Keep ", FormatCount(tokens), " tokens of cache"),
         {"--cache-tokens", StrCat(tokens)}},
        [tokens](auto& next) { next.cache_tokens = tokens; });
  }

  struct Split {
    int64_t gpus() const { return replicas * layout.gpus(); }

    ParallelLayout layout;
    int64_t replicas;
  };

  // For each layout, as many replicas as the users need. Tensor parallelism stays within a node.
  std::vector<Split> Splits() const {
    constexpr int64_t kMostStages = 16;
    const int64_t node = request_.gpus_per_node.value_or(kUsualGpusPerNode);
    PlanRequest one = request_;
    one.tp = one.pp = std::nullopt;
    const auto layouts = ParallelLayouts(model_, one, std::max(node, settings_.tp));
    std::vector<Split> splits;
    for (const ParallelLayout layout : layouts) {
      // New pipelines are for when no wider TP is left within a node.
      const auto wider = std::ranges::upper_bound(layouts, layout.tp, {}, &ParallelLayout::tp);
      const bool widest = wider == layouts.end() || wider->tp > node;
      if (widest ? layout.pp > kMostStages : layout.pp != 1 && layout.pp != settings_.pp) continue;
      layout.ApplyTo(one);
      const absl::StatusOr<PlanResult> plan = Plan(model_, one);
      if (!plan.ok()) continue;
      if (const auto replicas = FewestReplicas(*plan, one, 1, kMaxGpus / layout.gpus()))
        splits.push_back({layout, *replicas});
    }
    std::ranges::sort(splits, {}, [](const Split& split) {
      return std::tuple(split.gpus(), split.layout.pp, -split.layout.tp);
    });
    return splits;
  }

  // Returns the GPUs that it suggests, or 0.
  int64_t MoreGpus() {
    // These belong to particular cards.
    if (!request_.stage_gpus.empty() || !request_.partition.empty()) return 0;
    for (const Split& split : Splits()) {
      const auto [tp, pp] = split.layout;
      Suggestion suggestion = {
          StrCat("Use ", FormatCount(split.gpus(), "GPU"), ": ",
                 split.replicas > 1 ? StrCat(split.replicas, " replicas of ") : "", "TP ", tp,
                 pp > 1 ? StrCat(" x PP ", pp) : ""),
          {"--gpus", StrCat(split.gpus()), "--tp", StrCat(tp)}};
      if (pp != settings_.pp) suggestion.flags.insert(suggestion.flags.end(), {"--pp", StrCat(pp)});
      const auto apply = [&split](auto& next) { split.layout.ApplyTo(next, split.replicas); };
      if (Try(std::move(suggestion), apply)) return split.gpus();
    }
    return 0;
  }

  void ShorterContext() {
    const int64_t tokens = result_.max_context;
    if (tokens == 0 || tokens >= settings_.context || !request_.lengths.empty()) return;
    Try({StrCat("Shorten the context to ", FormatCount(tokens), " tokens"),
         {"--context", StrCat(tokens)}},
        [tokens](auto& next) { next.context = tokens; });
  }

  // A smaller format for the weights, with what else it may need.
  struct Shrinking {
    Quant quant = Quant::kAuto;
    std::string_view name;
    bool fp8_cache = false;
    bool eager = false;
    bool shorter = false;  // With the longest context that then fits.
  };

  bool Shrink(const Shrinking& how) {
    if (how.eager && settings_.eager) return false;
    PlanRequest changed = request_;
    Suggestion suggestion = {.change = "Quantize the cache to FP8", .lossy = true};
    std::vector<std::string>& flags = suggestion.flags;
    if (!how.name.empty()) {
      changed.quant = how.quant;
      suggestion.change = StrCat("Quantize the weights to ", how.name,
                                 how.fp8_cache ? " and the cache to FP8" : "");
      flags = {"--quant", std::string(QuantName(how.quant))};
    }
    if (how.fp8_cache) {
      changed.kv_dtype = KvDtype::kFp8;
      flags.insert(flags.end(), {"--kv-dtype", "fp8"});
    }
    if (how.eager) {
      changed.eager = true;
      suggestion.change += ", without CUDA graphs";
      flags.emplace_back("--eager");
    }
    if (how.shorter) {
      // A context that fits as it is has been suggested already.
      if (result_.max_context > 0 || !request_.lengths.empty()) return false;
      const absl::StatusOr<PlanResult> plan = Plan(model_, changed);
      if (!plan.ok() || plan->max_context == 0) return false;
      changed.context = plan->max_context;
      suggestion.change += StrCat(", with ", FormatCount(plan->max_context), " tokens");
      flags.insert(flags.end(), {"--context", StrCat(plan->max_context)});
    }
    return Try(std::move(suggestion), [&changed](auto& next) { next = changed; });
  }

  // Formats are tried from the least lossy, and the first that helps is the last.
  void Quantize() {
    const bool cache_helps = Shrink({.fp8_cache = true});
    if (settings_.quant != "none") return;
    constexpr int kFp4From = 100;
    for (const auto& [quant, name] : {std::pair(Quant::kFp8, "FP8"),
                                      {Quant::kNvfp4, "NVFP4"},
                                      {Quant::kAwq, "4-bit AWQ"},
                                      {Quant::kNf4, "NF4"}}) {
      if (quant == Quant::kNvfp4 && request_.gpu.compute_capability < kFp4From) continue;
      if (Shrink({.quant = quant, .name = name})) return;
      const bool eager = Shrink({.quant = quant, .name = name, .eager = true});
      const bool shorter =
          Shrink({.quant = quant, .name = name, .shorter = true}) ||
          (!eager && Shrink({.quant = quant, .name = name, .eager = true, .shorter = true}));
      const bool cache = !cache_helps && Shrink({.quant = quant, .name = name, .fp8_cache = true});
      if (eager || shorter || cache) return;
    }
  }

  const Model& model_;
  PlanRequest request_;
  const PlanResult& result_;
  const PlanSettings& settings_;
  std::vector<Suggestion> found_;
};

}  // namespace

std::vector<Suggestion> Suggest(const Model& model, const PlanRequest& request,
                                const PlanResult& result) {
  return Suggester(model, request, result).Run();
}

}  // namespace blockfit
