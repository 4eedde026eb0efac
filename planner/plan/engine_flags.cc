#include "planner/plan/engine_flags.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "planner/plan/flag_table.h"
#include "planner/plan/gguf_bytes.h"
#include "planner/plan/profile.h"
#include "quant/base/errors.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

// One flag with the words after it.
struct Flag {
  std::string_view name;  // Without "=VALUE" or ".KEY".
  std::vector<std::string_view> values;
  std::span<const std::string> words;
};

// `words` starts with a flag.
std::vector<Flag> SplitFlags(std::span<const std::string> words) {
  std::vector<Flag> flags;
  while (!words.empty()) {
    const auto next = std::ranges::find_if(words.subspan(1), IsFlagWord);
    const std::string_view word = words[0];
    Flag& flag = flags.emplace_back(
        Flag{.name = word.substr(0, word.find_first_of("=.")), .words = {words.begin(), next}});
    if (NameIn(word) != word) flag.values.push_back(word.substr(NameIn(word).size() + 1));
    flag.values.insert(flag.values.end(), words.begin() + 1, next);
    words = {next, words.end()};
  }
  return flags;
}

// What the flags said. Some only make sense together.
struct Reading {
  const Model& model;
  PlanRequest& request;
  const Flag* flag = nullptr;  // The one being read.
  int64_t data_parallel = 1;
  int64_t expert_ranks = 1;
  bool shares_experts = false;
  bool decode_graphs = true;
  bool prefill_graphs = true;

  void Keep(std::span<const std::string> words) const {
    request.launch_arguments.insert(request.launch_arguments.end(), words.begin(), words.end());
  }
};

absl::Status ReadQuantization(std::string_view method, Reading& reading) {
  const absl::StatusOr<const StoredQuantization*> stored = reading.model.stored_quantization();
  if (!stored.ok()) return stored.status();
  if (*stored != nullptr) {
    // "awq_marlin" and "modelopt_fp4" pick a kernel for the stored method.
    if (absl::StrContains(method, (*stored)->method) || method == "moe_wna16") {
      reading.Keep({{"--quantization", std::string(method)}});
      return absl::OkStatus();
    }
    return BadInput("the checkpoint is stored as {}, not {}", (*stored)->method,
                    Abbreviate(method));
  }
  if (SameName(method, "gguf") && IsGguf(reading.model)) {
    reading.Keep({{"--quantization", "gguf"}});
  } else if (SameName(method, "fp8") || SameName(method, "fp8_per_tensor")) {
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

template <auto kField, auto kParser>
absl::Status Read(std::string_view text, Reading& reading) {
  ASSIGN_OR_RETURN(reading.request.*kField, kParser(text));
  return absl::OkStatus();
}

template <auto kField>
absl::Status ReadRanks(std::string_view text, Reading& reading) {
  ASSIGN_OR_RETURN(reading.*kField, ParseInteger(text));
  if (reading.*kField >= 1 && reading.*kField <= kMaxGpus) return absl::OkStatus();
  return BadInput("give from 1 to {} ranks", FormatCount(kMaxGpus));
}

template <bool Reading::* kField>
absl::Status Note(std::string_view text, Reading& reading) {
  reading.*kField = text == "true";
  return absl::OkStatus();
}

absl::StatusOr<bool> ParseSwitch(std::string_view text) { return text == "true"; }

absl::Status ReadAttentionGroups(std::string_view text, Reading& reading) {
  reading.shares_experts = true;
  return ReadRanks<&Reading::data_parallel>(text, reading);
}

absl::Status ReadDevices(std::string_view /*first*/, Reading& reading) {
  reading.request.tp = std::ssize(reading.flag->values);
  return absl::OkStatus();
}

// Allowing no item of any kind is how older versions leave the towers out.
absl::Status ReadMediaLimits(std::string_view text, Reading& reading) {
  const absl::StatusOr<JsonDocument> limits = JsonDocument::Parse(text, "");
  for (const std::string_view kind : {"image", "video", "audio"}) {
    if (!limits.ok() || limits->root()[kind].Int().value_or(1) != 0) {
      return Error(absl::StatusCode::kUnimplemented,
                   "only a limit of 0 on image, video and audio is modelled; plan without it");
    }
  }
  reading.request.text_only = true;
  return absl::OkStatus();
}

// The settings that a flag table may name, apart from those that only blockfit's own options read.
using Setter = absl::Status (*)(std::string_view value, Reading& reading);
constexpr auto kSettings = std::to_array<Named<Setter>>({
    {"attention_groups", ReadAttentionGroups},
    {"cache_tokens", Read<&PlanRequest::cache_tokens, ParseTokenCount>},
    {"context", Read<&PlanRequest::context, ParseTokenCount>},
    {"data_parallel", ReadRanks<&Reading::data_parallel>},
    {"decode_graphs", Note<&Reading::decode_graphs>},
    {"devices", ReadDevices},
    {"eager", Read<&PlanRequest::eager, ParseSwitch>},
    {"expert_parallel", Read<&PlanRequest::expert_parallel, ParseSwitch>},
    {"expert_ranks", ReadRanks<&Reading::expert_ranks>},
    {"max_batched_tokens", Read<&PlanRequest::max_batched_tokens, ParseTokenCount>},
    {"max_seqs", Read<&PlanRequest::max_seqs, ParseTokenCount>},
    {"media_limits", ReadMediaLimits},
    {"num_blocks", Read<&PlanRequest::num_blocks, ParseInteger>},
    {"page_tokens", Read<&PlanRequest::page_tokens, ParseTokenCount>},
    {"partition", Read<&PlanRequest::partition, ParsePartition>},
    {"pp", Read<&PlanRequest::pp, ParseInteger>},
    {"prefill_graphs", Note<&Reading::prefill_graphs>},
    {"prefix_caching", Read<&PlanRequest::prefix_caching, ParseSwitch>},
    {"quantization", ReadQuantization},
    {"shares_experts", Note<&Reading::shares_experts>},
    {"text_only", Read<&PlanRequest::text_only, ParseSwitch>},
    {"tp", Read<&PlanRequest::tp, ParseInteger>},
    {"utilization", Read<&PlanRequest::utilization, ParseNumber>},
});

absl::Status Set(const EngineFlag& known, std::string_view value, Reading& reading) {
  const absl::StatusOr<Setter> set = ParseName(kSettings, "setting", known.sets);
  if (!set.ok()) return BadInput("give {} as the request's `{}`", known.name, known.sets);
  return WithContext(known.name, (*set)(value, reading));
}

absl::Status RefuseUnmodelled(std::string_view name, const EngineFlag& known, EngineKind engine) {
  return Error(absl::StatusCode::kUnimplemented,
               "{} changes {}'s memory in a way that is not modelled: it {}", Abbreviate(name),
               EngineTitle(engine), known.unmodelled);
}

absl::Status RefuseUnknown(std::string_view name, std::span<const std::string_view> own_flags,
                           EngineKind engine) {
  RETURN_IF_ERROR(CheckNotAnotherEngines(name, engine));
  std::vector<std::string_view> known(own_flags.begin(), own_flags.end());
  for (const EngineFlag& flag : FlagsOf(engine).flags()) {
    if (flag.name.starts_with("--")) known.push_back(flag.name.substr(2));
  }
  const std::string_view bare = absl::StripPrefix(absl::StripPrefix(name, "-"), "-");
  if (const std::optional<std::string_view> nearest = NearestName(bare, known)) {
    return BadInput("unknown flag '{}'; did you mean '--{}'?", Abbreviate(name), *nearest);
  }
  return BadInput(
      "unknown flag '{}': it is not blockfit's, nor one of {}'s that is known to leave "
      "memory alone",
      Abbreviate(name), EngineTitle(engine));
}

absl::Status CheckVersionHas(const EngineFlag& known, const Engine& engine) {
  const EngineVersion version = engine.version.value_or(NearestProfile(engine).through);
  if (version >= known.added && (!known.removed || version < *known.removed)) {
    return absl::OkStatus();
  }
  return BadInput("{} {} has no {}; drop it, or name your version with --engine",
                  EngineTitle(engine.kind), VersionName(version), known.name);
}

// The values are not quoted, since one may be a secret.
absl::Status CheckValueCount(const Flag& flag, EngineFlag::Takes takes) {
  using enum EngineFlag::Takes;
  const size_t count = flag.values.size();
  if (count == 0 && (takes == kOne || takes == kSeveral)) {
    return BadInput("{} needs a value", flag.name);
  }
  if (takes == kSeveral || count <= (takes == kNothing ? 0 : 1)) return absl::OkStatus();
  return BadInput("{} takes {}, and the engine would refuse the word after that", flag.name,
                  takes == kNothing ? "no value" : "one value");
}

// "--no-x" for "--x", and the reverse.
std::string Opposite(std::string_view name) {
  const bool negative = name.size() > 5 && SameName(name.substr(0, 5), "--no-");
  return absl::StrCat(negative ? "--" : "--no-", name.substr(negative ? 5 : 2));
}

absl::Status ApplyFlag(const Flag& flag, std::span<const std::string_view> own_flags,
                       Reading& reading) {
  const Engine& engine = reading.request.engine;
  const FlagTable& table = FlagsOf(engine.kind);
  const EngineFlag* known = table.Find(flag.name);
  if (known == nullptr && table.flexible() && flag.name.starts_with("--no")) {
    known = table.Find(Opposite(flag.name));
    if (known != nullptr && known->unmodelled.empty() &&
        known->takes != EngineFlag::Takes::kNothing) {
      known = nullptr;
    }
  }
  if (known == nullptr) return RefuseUnknown(flag.name, own_flags, engine.kind);
  if (!known->unmodelled.empty()) return RefuseUnmodelled(flag.name, *known, engine.kind);
  RETURN_IF_ERROR(CheckVersionHas(*known, engine));
  RETURN_IF_ERROR(CheckValueCount(flag, known->takes));
  if (known->sets.empty()) {
    reading.Keep(flag.words);
    return absl::OkStatus();
  }
  if (NameIn(flag.words[0]) != flag.name) {
    return BadInput("give {} one value, such as a JSON object, not dotted keys", flag.name);
  }
  reading.flag = &flag;
  return Set(*known, flag.values.empty() ? known->to : flag.values[0], reading);
}

// A variable that the table does not match belongs to some other program.
absl::Status ApplyVariable(std::string_view word, Reading& reading) {
  if (!IsAssignment(word)) return BadInput("the engine's flags must start with a flag");
  const std::string_view name = NameIn(word);
  const std::string_view value = word.substr(name.size() + 1);
  const EngineKind engine = reading.request.engine.kind;
  if (const EngineFlag* const known = FlagsOf(engine).Find(name)) {
    if (!known->unmodelled.empty()) return RefuseUnmodelled(name, *known, engine);
    if (!known->sets.empty()) return Set(*known, value, reading);
  }
  reading.request.launch_environment.emplace_back(name, value);
  return absl::OkStatus();
}

// With only one kind of graph turned off, the plan still counts both.
void ApplyGraphs(const Reading& reading) {
  if (!reading.decode_graphs && !reading.prefill_graphs) reading.request.eager = true;
  if (reading.request.eager) return;
  if (!reading.decode_graphs) reading.Keep({{"--disable-decode-cuda-graph"}});
  if (!reading.prefill_graphs) reading.Keep({{"--disable-prefill-cuda-graph"}});
}

// vLLM counts data-parallel ranks beside its TP, and they share the experts if there are any.
// SGLang counts attention groups within its TP, and whole replicas beside it.
absl::Status ApplyDataParallel(const Reading& reading) {
  PlanRequest& request = reading.request;
  if (reading.expert_ranks > 1) {
    if (reading.expert_ranks != request.tp.value_or(request.gpus.value_or(1))) {
      return Error(absl::StatusCode::kUnimplemented,
                   "--ep-size is only modelled when it equals the tensor-parallel size");
    }
    request.expert_parallel = true;
  }
  if (reading.data_parallel == 1) return absl::OkStatus();
  const int64_t groups = reading.data_parallel;
  if (reading.shares_experts) {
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
  for (const std::string& word : words) {
    if (!IsFlagWord(word) || FlagsOf(Engine().kind).Find(NameIn(word)) != nullptr) continue;
    for (const EngineKind engine : kEngineKinds) {
      const EngineFlag* const known = FlagsOf(engine).Find(NameIn(word));
      if (known != nullptr && !known->sets.empty()) return engine;
    }
  }
  return std::nullopt;
}

absl::Status ApplyEngineFlags(std::span<const std::string> words,
                              std::span<const std::string_view> own_flags, const Model& model,
                              PlanRequest& request) {
  for (const std::string& word : words) RETURN_IF_ERROR(CheckNotDamaged(word));
  Reading reading = {.model = model, .request = request};
  for (; !words.empty() && !IsFlagWord(words[0]); words = words.subspan(1)) {
    RETURN_IF_ERROR(ApplyVariable(words[0], reading));
  }
  const std::vector<Flag> flags = SplitFlags(words);
  // Where each name stands last, so that the later of two opposite switches wins.
  absl::flat_hash_map<std::string_view, const Flag*> last;
  for (const Flag& flag : flags) last[flag.name] = &flag;
  for (const Flag& flag : flags) {
    const auto opposite = last.find(Opposite(flag.name));
    if (opposite != last.end() && opposite->second > &flag && flag.values.empty()) continue;
    RETURN_IF_ERROR(ApplyFlag(flag, own_flags, reading));
  }
  ApplyGraphs(reading);
  return ApplyDataParallel(reading);
}

}  // namespace blockfit
