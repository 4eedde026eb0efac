#include "tools/api/plan/summary.h"

#include "absl/strings/str_cat.h"
#include "quant/base/limits.h"
#include "quant/base/units.h"
#include "tools/api/plan/speed.h"

namespace blockfit {
namespace {

using absl::StrCat;

std::string_view Opening(Verdict verdict) {
  if (verdict == Verdict::kFits) return "Fits";
  return verdict == Verdict::kTight ? "Tight" : "Does not fit";
}

std::string Users(const PlanResult& plan) {
  std::string text = FormatCount(plan.users, "user");
  if (plan.users_low != plan.users_high) {
    absl::StrAppend(&text, " (", FormatCount(plan.users_low), " to ", FormatCount(plan.users_high),
                    ")");
  }
  if (plan.settings.mixed_lengths) return StrCat(text, " in this mix of lengths");
  return StrCat(text, " at ", FormatCount(plan.settings.context, "token"));
}

// "Safe" is at the bad end of the band.
std::string LongestContext(const PlanResult& plan) {
  const PlanSettings& settings = plan.settings;
  const std::string users = FormatCount(settings.concurrency, "user");
  if (plan.max_context == 0) return StrCat("and no context is safe for ", users);
  if (plan.max_context == kMaxContextTokens) return StrCat("and any context is safe for ", users);
  const bool whole = plan.max_context == plan.model_max_context;
  if (whole && plan.max_context == settings.context && !settings.mixed_lengths) {
    return "the model's maximum";
  }
  return StrCat("and ", whole ? "the model's full " : "up to ", FormatCount(plan.max_context),
                " tokens are safe for ", users);
}

std::string WhatBinds(const PlanResult& plan) {
  switch (plan.binding) {
    case Binding::kWeights:
      return plan.num_blocks == 0 ? "not one block fits" : "the weights leave no room for a cache";
    case Binding::kCache:
      return "the cache binds";
    case Binding::kState:
      return "recurrent state binds";
    case Binding::kSequences:
      // Only an encoder runs out of batch first.
      if (plan.users < plan.settings.max_seqs) {
        return StrCat("the batch of ", FormatCount(plan.settings.max_batched_tokens, "token"),
                      " binds");
      }
      return StrCat("the limit of ", FormatCount(plan.settings.max_seqs, "sequence"), " binds");
    case Binding::kStartup:
      break;
  }
  return plan.verdict == Verdict::kNo ? "the engine will not start" : "the engine may not start";
}

}  // namespace

std::string Summary(const PlanResult& plan) {
  if (plan.speed && plan.speed->verdict > plan.speed->memory_verdict) {
    return StrCat(plan.verdict == Verdict::kNo ? "Too slow" : "Tight", ": ", SpeedShortfall(plan),
                  ". There is room for ", Users(plan), ".");
  }
  const std::string blocks =
      plan.num_blocks ? StrCat(FormatCount(*plan.num_blocks, "block"), " a server, ") : "";
  const bool refused = plan.verdict == Verdict::kNo && plan.binding == Binding::kStartup;
  return StrCat(Opening(plan.verdict), plan.estimated ? ", by an estimate: " : ": ", blocks,
                Users(plan), ", ", refused ? "but " : LongestContext(plan) + "; ", WhatBinds(plan),
                ".", plan.speed ? " " + SpeedSentence(plan) : "");
}

std::string_view CacheDtypeName(const PlanSettings& settings) {
  return settings.kv_dtype == KvDtype::kAuto ? DtypeName(settings.dtype)
                                             : KvDtypeName(settings.kv_dtype);
}

}  // namespace blockfit
