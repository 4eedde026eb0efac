#include "tools/api/plan/summary.h"

#include "absl/strings/str_cat.h"
#include "quant/base/limits.h"
#include "quant/base/units.h"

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

std::string LongestContext(const PlanResult& plan) {
  const std::string users = FormatCount(plan.settings.concurrency, "user");
  if (plan.max_context == 0) return StrCat("no context for ", users);
  if (plan.max_context == kMaxContextTokens) return StrCat("any context for ", users);
  return StrCat(plan.max_context == plan.model_max_context ? "the model's full " : "up to ",
                FormatCount(plan.max_context, "token"), " for ", users);
}

std::string WhatBinds(const PlanResult& plan) {
  switch (plan.binding) {
    case Binding::kWeights:
      return plan.num_blocks ? "not one block fits" : "the weights leave no room for a cache";
    case Binding::kCache:
      return "the cache binds";
    case Binding::kState:
      return "recurrent state binds";
    case Binding::kSequences:
      return StrCat("the limit of ", FormatCount(plan.settings.max_seqs, "sequence"), " binds");
    case Binding::kStartup:
      break;
  }
  return plan.verdict == Verdict::kNo ? "the engine will not start" : "the engine may not start";
}

}  // namespace

std::string Summary(const PlanResult& plan) {
  const std::string blocks =
      plan.num_blocks ? StrCat(FormatCount(*plan.num_blocks, "block"), " a server, ") : "";
  return StrCat(Opening(plan.verdict), ": ", blocks, Users(plan), ", ", LongestContext(plan), "; ",
                WhatBinds(plan), ".");
}

std::string_view CacheDtypeName(const PlanSettings& settings) {
  return settings.kv_dtype == KvDtype::kAuto ? DtypeName(settings.dtype)
                                             : KvDtypeName(settings.kv_dtype);
}

}  // namespace blockfit
