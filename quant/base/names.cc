#include "quant/base/names.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/internal/damerau_levenshtein_distance.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "quant/base/text.h"

namespace blockfit {
namespace {

constexpr size_t kMostChoicesListed = 16;

char FoldLetter(char c) { return c == '_' || c == ' ' ? '-' : absl::ascii_tolower(c); }

std::string FoldName(std::string_view name) {
  std::string folded(name);
  std::ranges::transform(folded, folded.begin(), FoldLetter);
  return folded;
}

}  // namespace

bool SameName(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, FoldLetter, FoldLetter);
}

std::optional<std::string_view> NearestName(std::string_view typed,
                                            std::span<const std::string_view> known) {
  const std::string folded = FoldName(typed);
  // One slip is allowed in three letters, and three in all.
  auto least = static_cast<uint8_t>(std::clamp<size_t>(typed.size() / 3, 1, 3) + 1);
  std::optional<std::string_view> nearest;
  for (const std::string_view name : known) {
    const uint8_t slips =
        absl::strings_internal::CappedDamerauLevenshteinDistance(folded, FoldName(name), least);
    if (slips < least) {
      least = slips;
      nearest = name;
    }
  }
  return nearest;
}

absl::Status UnknownNameError(std::string_view what, std::string_view typed,
                              std::span<const std::string_view> known) {
  std::string message = absl::StrCat("unknown ", what, " '", Abbreviate(typed), "'");
  if (const auto nearest = NearestName(typed, known)) {
    absl::StrAppend(&message, "; did you mean '", *nearest, "'?");
  } else if (!known.empty() && known.size() <= kMostChoicesListed) {
    absl::StrAppend(&message, "; use one of ", absl::StrJoin(known, ", "));
  }
  return absl::InvalidArgumentError(message);
}

}  // namespace blockfit
