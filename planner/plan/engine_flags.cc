#include "planner/plan/engine_flags.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "planner/plan/engine_data.h"
#include "planner/plan/profile.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

// One flag with the words after it.
struct Flag {
  std::string name;  // No dashes in front, and none of vLLM's underscores or ".key".
  std::vector<std::string_view> values;
  std::span<const std::string> words;
};

bool StartsFlag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' &&
         !absl::ascii_isdigit(static_cast<unsigned char>(word[1]));
}

std::vector<Flag> SplitFlags(std::span<const std::string> words) {
  std::vector<Flag> flags;
  while (!words.empty()) {
    const auto next = std::ranges::find_if(words.subspan(1), StartsFlag);
    Flag& flag = flags.emplace_back(Flag{.words = {words.begin(), next}});
    const std::string_view word = absl::StripPrefix(absl::StripPrefix(words[0], "-"), "-");
    flag.name = absl::StrReplaceAll(word.substr(0, word.find_first_of("=.")), {{"_", "-"}});
    if (const size_t equals = word.find('='); equals != std::string_view::npos) {
      flag.values.push_back(word.substr(equals + 1));
    }
    flag.values.insert(flag.values.end(), words.begin() + 1, next);
    words = {next, words.end()};
  }
  return flags;
}

// What the flags said. Those about data parallelism only make sense together.
struct Reading {
  const Model& model;
  PlanRequest& request;
  int64_t data_parallel = 1;
  int64_t expert_parallel = 1;
  bool dp_attention = false;
};

absl::Status ReadQuantization(std::string_view method, Reading& reading) {
  const absl::StatusOr<const StoredQuantization*> stored = reading.model.stored_quantization();
  if (!stored.ok()) return stored.status();
  if (*stored != nullptr) {
    // "awq_marlin" and "modelopt_fp4" pick a kernel for the stored method.
    if (absl::StrContains(method, (*stored)->method) || method == "moe_wna16") {
      reading.request.launch_arguments.insert(reading.request.launch_arguments.end(),
                                              {"--quantization", std::string(method)});
      return absl::OkStatus();
    }
    return BadInput("the checkpoint is stored as {}, not {}", (*stored)->method,
                    Abbreviate(method));
  }
  if (SameName(method, "fp8") || SameName(method, "fp8_per_tensor")) {
    reading.request.quant = Quant::kFp8;
  } else if (SameName(method, "bitsandbytes")) {
    reading.request.quant = Quant::kNf4;
  } else {
    return BadInput(
        "the model is not quantized, and only fp8 and bitsandbytes are modelled as it "
        "loads; for {}, plan a checkpoint that is stored so",
        Abbreviate(method));
  }
  return absl::OkStatus();
}

template <auto kField>
absl::Status ReadCount(std::string_view text, Reading& reading) {
  ASSIGN_OR_RETURN(reading.request.*kField, ParseTokenCount(text));
  return absl::OkStatus();
}

template <auto kField>
absl::Status ReadRanks(std::string_view text, Reading& reading) {
  ASSIGN_OR_RETURN(reading.*kField, ParseInteger(text));
  if (reading.*kField >= 1 && reading.*kField <= kMaxGpus) return absl::OkStatus();
  return BadInput("give from 1 to {} ranks", FormatCount(kMaxGpus));
}

template <auto kField, bool kValue = true>
absl::Status Set(std::string_view /*text*/, Reading& reading) {
  reading.request.*kField = kValue;
  return absl::OkStatus();
}

absl::Status ReadFraction(std::string_view text, Reading& reading) {
  ASSIGN_OR_RETURN(reading.request.utilization, ParseNumber(text));
  return absl::OkStatus();
}

absl::Status ReadAttentionGroups(std::string_view text, Reading& reading) {
  reading.dp_attention = true;
  return ReadRanks<&Reading::data_parallel>(text, reading);
}

absl::Status SetDpAttention(std::string_view /*text*/, Reading& reading) {
  reading.dp_attention = true;
  return absl::OkStatus();
}

// The engines' spellings that are more than another name for one of our own flags, or that tell
// which engine the line is for.
struct ModelledFlag {
  std::string_view name;
  absl::Status (*read)(std::string_view value, Reading& reading);
  std::optional<EngineKind> only;
  bool takes_value = true;
};

constexpr EngineKind kSglang = EngineKind::kSglang;
constexpr auto kModelled = std::to_array<ModelledFlag>({
    {"quantization", ReadQuantization},
    {"q", ReadQuantization},
    {"data-parallel-size", ReadRanks<&Reading::data_parallel>},
    {"dp", ReadRanks<&Reading::data_parallel>},
    {"enable-prefix-caching", Set<&PlanRequest::prefix_caching>, std::nullopt, false},
    {"no-enable-prefix-caching", Set<&PlanRequest::prefix_caching, false>, std::nullopt, false},
    {"no-enforce-eager", Set<&PlanRequest::eager, false>, std::nullopt, false},
    {"no-enable-expert-parallel", Set<&PlanRequest::expert_parallel, false>, std::nullopt, false},
    {"dp-size", ReadRanks<&Reading::data_parallel>, kSglang},
    {"attn-dp-size", ReadAttentionGroups, kSglang},
    {"enable-dp-attention", SetDpAttention, kSglang, false},
    {"expert-parallel-size", ReadRanks<&Reading::expert_parallel>, kSglang},
    {"ep-size", ReadRanks<&Reading::expert_parallel>, kSglang},
    {"ep", ReadRanks<&Reading::expert_parallel>, kSglang},
    {"tp-size", ReadCount<&PlanRequest::tp>, kSglang},
    {"pp-size", ReadCount<&PlanRequest::pp>, kSglang},
    {"context-length", ReadCount<&PlanRequest::context>, kSglang},
    {"mem-fraction-static", ReadFraction, kSglang},
    {"chunked-prefill-size", ReadCount<&PlanRequest::max_batched_tokens>, kSglang},
    {"max-running-requests", ReadCount<&PlanRequest::max_seqs>, kSglang},
    {"max-total-tokens", ReadCount<&PlanRequest::cache_tokens>, kSglang},
    {"page-size", ReadCount<&PlanRequest::page_tokens>, kSglang},
    {"disable-cuda-graph", Set<&PlanRequest::eager>, kSglang, false},
    {"disable-decode-cuda-graph", Set<&PlanRequest::eager>, kSglang, false},
    {"disable-prefill-cuda-graph", [](auto, auto&) { return absl::OkStatus(); }, kSglang, false},
    {"disable-radix-cache", Set<&PlanRequest::prefix_caching, false>, kSglang, false},
    {"attn-cache-tokens", ReadCount<&PlanRequest::cache_tokens>, EngineKind::kPetals},
    {"inference-max-length", ReadCount<&PlanRequest::context>, EngineKind::kPetals},
});

const ModelledFlag* FindModelled(std::string_view name) {
  const auto* const found = std::ranges::find(kModelled, name, &ModelledFlag::name);
  return found == kModelled.end() ? nullptr : found;
}

JsonNode FlagLists(EngineKind engine) {
  static const absl::NoDestructor<JsonDocument> kFile(EngineData("flags"));
  return kFile->root()[EngineKindName(engine)];
}

std::vector<std::string_view> Names(const JsonNode& list) {
  std::vector<std::string_view> names;
  names.reserve(list.size());
  for (size_t i = 0; i < list.size(); ++i) names.push_back(list[i].String().value());
  return names;
}

absl::Status PassThrough(const Flag& flag, PlanRequest& request) {
  const JsonNode lists = FlagLists(request.engine.kind);
  const EngineVersion version =
      request.engine.version.value_or(NearestProfile(request.engine).through);
  const JsonNode added = lists["added"][flag.name];
  const JsonNode removed = lists["removed"][flag.name];
  if ((added.present() && version < added.Parse(ParseEngineVersion).value()) ||
      (removed.present() && version >= removed.Parse(ParseEngineVersion).value())) {
    return BadInput("{} {} has no --{}; drop it, or name your version with --engine",
                    EngineTitle(request.engine.kind), VersionName(version), flag.name);
  }
  request.launch_arguments.insert(request.launch_arguments.end(), flag.words.begin(),
                                  flag.words.end());
  return absl::OkStatus();
}

absl::Status RefuseUnknown(const Flag& flag, std::span<const std::string_view> own_flags,
                           EngineKind engine) {
  if (std::ranges::count(own_flags, flag.name) > 0) {
    return BadInput("give --{} one value, such as a JSON object, not dotted keys", flag.name);
  }
  std::vector<std::string_view> known(own_flags.begin(), own_flags.end());
  for (const ModelledFlag& modelled : kModelled) known.push_back(modelled.name);
  for (const std::string_view list : {"neutral", "unmodelled"}) {
    std::ranges::copy(Names(FlagLists(engine)[list]), std::back_inserter(known));
  }
  if (const std::optional<std::string_view> nearest = NearestName(flag.name, known)) {
    return BadInput("unknown flag '--{}'; did you mean '--{}'?", Abbreviate(flag.name), *nearest);
  }
  return BadInput(
      "unknown flag '{}': it is not blockfit's, nor one of {}'s that is known to leave "
      "memory alone",
      Abbreviate(flag.words[0]), EngineTitle(engine));
}

absl::Status ApplyFlag(const Flag& flag, std::span<const std::string_view> own_flags,
                       Reading& reading) {
  const EngineKind engine = reading.request.engine.kind;
  if (const ModelledFlag* const modelled = FindModelled(flag.name)) {
    if (modelled->only && modelled->only != engine) {
      return BadInput("--{} is {}'s flag, but the engine is {}", flag.name,
                      EngineTitle(*modelled->only), EngineTitle(engine));
    }
    if (flag.values.size() != (modelled->takes_value ? 1 : 0)) {
      return BadInput("--{} takes {}", flag.name, modelled->takes_value ? "one value" : "no value");
    }
    return WithContext("--" + flag.name,
                       modelled->read(modelled->takes_value ? flag.values[0] : "", reading));
  }
  const auto listed = [&](std::string_view list, std::string_view name) {
    return std::ranges::count(Names(FlagLists(engine)[list]), name) > 0;
  };
  const std::string_view positive = absl::StripPrefix(flag.name, "no-");
  // Without chunks, a batch is as long as the context.
  const bool unchunked = flag.name == "no-enable-chunked-prefill";
  if (unchunked || listed("unmodelled", positive)) {
    return Error(absl::StatusCode::kUnimplemented,
                 "--{} changes {}'s memory in a way that is not modelled; plan without it, and "
                 "allow for it with --reserved",
                 flag.name, EngineTitle(engine));
  }
  if (listed("neutral", positive)) return PassThrough(flag, reading.request);
  return RefuseUnknown(flag, own_flags, engine);
}

// vLLM counts data-parallel ranks beside its TP, and they share the experts if there are any.
// SGLang counts attention groups within its TP, and whole replicas beside it.
absl::Status ApplyDataParallel(const Reading& reading) {
  PlanRequest& request = reading.request;
  if (reading.expert_parallel > 1) {
    if (reading.expert_parallel != request.tp.value_or(request.gpus.value_or(1))) {
      return Error(absl::StatusCode::kUnimplemented,
                   "--ep-size is only modelled when it equals the tensor-parallel size");
    }
    request.expert_parallel = true;
  }
  if (reading.data_parallel == 1) return absl::OkStatus();
  const int64_t groups = reading.data_parallel;
  if (reading.dp_attention) {
    request.dp_attention = groups;
    // Its limits are over all groups.
    for (std::optional<int64_t>* limit : {&request.max_batched_tokens, &request.max_seqs}) {
      if (*limit) **limit /= groups;
    }
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Inventory* const inventory, reading.model.inventory());
  const int64_t tp = std::clamp<int64_t>(request.tp.value_or(1), 0, kMaxGpus + 1);
  const int64_t gpus = groups * tp * std::clamp<int64_t>(request.pp.value_or(1), 0, kMaxGpus + 1);
  if (request.gpus && *request.gpus != gpus) {
    return BadInput("--data-parallel-size {} needs {} GPUs, not {}", groups, gpus, *request.gpus);
  }
  request.gpus = gpus;
  request.tp = tp;
  if (request.engine.kind == EngineKind::kVllm && HasExperts(*inventory)) {
    request.tp = groups * tp;
    request.dp_attention = groups;
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<EngineKind> EngineOfFlags(std::span<const std::string> words) {
  for (const Flag& flag : SplitFlags(words)) {
    const ModelledFlag* const modelled = FindModelled(flag.name);
    if (modelled != nullptr && modelled->only) return modelled->only;
  }
  return std::nullopt;
}

absl::Status ApplyEngineFlags(std::span<const std::string> words,
                              std::span<const std::string_view> own_flags, const Model& model,
                              PlanRequest& request) {
  Reading reading = {.model = model, .request = request};
  for (const Flag& flag : SplitFlags(words)) RETURN_IF_ERROR(ApplyFlag(flag, own_flags, reading));
  return ApplyDataParallel(reading);
}

}  // namespace blockfit
