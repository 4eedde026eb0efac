#include "planner/plan/flag_table.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "planner/plan/engine_data.h"
#include "planner/plan/profile.h"
#include "quant/base/errors.h"
#include "quant/base/names.h"
#include "quant/base/text.h"

namespace blockfit {
namespace {

constexpr auto kTakes = std::to_array<Named<EngineFlag::Takes>>({
    {"nothing", EngineFlag::Takes::kNothing},
    {"one", EngineFlag::Takes::kOne},
    {"optional", EngineFlag::Takes::kOptional},
    {"several", EngineFlag::Takes::kSeveral},
});

bool InFlagName(char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; }

// What web pages and word processors put in place of a hyphen.
std::string WithPlainDashes(std::string_view word) {
  return absl::StrReplaceAll(word, {{"\u2010", "-"},
                                    {"\u2011", "-"},
                                    {"\u2012", "-"},
                                    {"\u2013", "--"},
                                    {"\u2014", "--"},
                                    {"\u2015", "--"},
                                    {"\u2212", "-"},
                                    {"\uFF0D", "-"}});
}

// And in place of a space, or of nothing.
std::string WithPlainSpaces(std::string_view word) {
  return absl::StrReplaceAll(word, {{"\u00A0", " "},
                                    {"\u2002", " "},
                                    {"\u2003", " "},
                                    {"\u2009", " "},
                                    {"\u200B", " "},
                                    {"\u202F", " "},
                                    {"\u3000", " "},
                                    {"\uFEFF", " "}});
}

}  // namespace

FlagTable::FlagTable(JsonDocument file) : file_(std::move(file)) {
  const JsonNode root = file_.root();
  flexible_ = root["flexible"].BoolOr(false).value();
  for (size_t i = 0; i < root["commands"].size(); ++i) {
    commands_.push_back(root["commands"][i].String().value());
  }
  for (size_t i = 0; i < root["flags"].size(); ++i) {
    const JsonNode entry = root["flags"][i];
    const auto text = [&entry](std::string_view key) { return entry[key].StringOr("").value(); };
    EngineFlag flag = {
        .takes = ParseName(kTakes, "count", entry["takes"].StringOr("one").value()).value(),
        .sets = text("sets"),
        .to = text("to"),
        .neutral = text("neutral"),
        .unmodelled = text("unmodelled")};
    if (!text("added").empty()) flag.added = ParseEngineVersion(text("added")).value();
    if (!text("removed").empty()) flag.removed = ParseEngineVersion(text("removed")).value();
    for (size_t name = 0; name < entry["names"].size(); ++name) {
      flag.name = entry["names"][name].String().value();
      flags_.push_back(flag);
    }
  }
}

const EngineFlag* FlagTable::Find(std::string_view name) const {
  const auto fold = [](char c) { return c == '_' ? '-' : c; };
  const auto found = std::ranges::find_if(flags_, [&](const EngineFlag& flag) {
    std::string_view stem = flag.name;
    return absl::ConsumeSuffix(&stem, "*") ? name.starts_with(stem)
                                           : std::ranges::equal(name, stem, {}, fold, fold);
  });
  return found == flags_.end() ? nullptr : &*found;
}

const FlagTable& FlagsOf(EngineKind engine) {
  static const absl::NoDestructor<std::array<FlagTable, 3>> kTables(
      {FlagTable(EngineData("vllm_flags")), FlagTable(EngineData("sglang_flags")),
       FlagTable(EngineData("petals_flags"))});
  return (*kTables)[static_cast<size_t>(engine)];
}

bool IsFlagWord(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && !absl::ascii_isdigit(word[1]) && word[1] != '.';
}

bool IsAssignment(std::string_view word) {
  const std::string_view name = NameIn(word);
  return name.size() < word.size() && !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

std::string_view NameIn(std::string_view word) { return word.substr(0, word.find('=')); }

absl::Status CheckNotDamaged(std::string_view word) {
  // JSON and templates may hold anything.
  word = word.substr(0, word.find('{'));
  const std::string spaced = WithPlainSpaces(word);
  const std::string plain = WithPlainDashes(spaced);
  for (size_t i = 0; i + 1 < plain.size(); ++i) {
    const bool starts = i == 0 || absl::ascii_isspace(plain[i - 1]) || plain[i - 1] == '\\';
    const std::string_view rest = std::string_view(plain).substr(i);
    const std::string_view name(rest.begin(), std::ranges::find_if_not(rest, InFlagName));
    if (!starts || !IsFlagWord(name) || name == "--") continue;
    const bool whole = name.size() == rest.size() || !absl::ascii_isspace(rest[name.size()]);
    if (i == 0 && whole && word.starts_with(name)) continue;
    std::string_view cause = "a stray backslash, space or line break";
    if (plain != spaced) cause = "a typographic dash";
    if (spaced != word) cause = "a non-breaking or invisible space";
    return BadInput("{} has {}, so the engine would not read it as a flag; type it again",
                    Abbreviate(name), cause);
  }
  return absl::OkStatus();
}

absl::Status CheckNotAnotherEngines(std::string_view name, EngineKind engine) {
  for (const EngineKind other : kEngineKinds) {
    if (other != engine && FlagsOf(other).Find(name) != nullptr) {
      return BadInput("{} is {}'s flag, but the engine is {}", name, EngineTitle(other),
                      EngineTitle(engine));
    }
  }
  return absl::OkStatus();
}

}  // namespace blockfit
