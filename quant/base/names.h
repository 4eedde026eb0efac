#ifndef BLOCKFIT_QUANT_BASE_NAMES_H_
#define BLOCKFIT_QUANT_BASE_NAMES_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// Names as people type them.

namespace blockfit {

// Whether two names are equal apart from letter case, and from '-', '_' and ' ' standing for each
// other.
bool SameName(std::string_view a, std::string_view b);

// The known name that `typed` is probably a slip for, if any.
std::optional<std::string_view> NearestName(std::string_view typed,
                                            std::span<const std::string_view> known);

// "unknown WHAT 'TYPED'; did you mean 'X'?", with the choices where they are few.
absl::Status UnknownNameError(std::string_view what, std::string_view typed,
                              std::span<const std::string_view> known);

// One row of an enum's name table. A value's first row is its own name; later rows are aliases.
template <typename Enum>
struct Named {
  std::string_view name;
  Enum value;
};

template <typename Table, typename Enum>
constexpr std::string_view NameOf(const Table& table, Enum value) {
  for (const auto& row : table) {
    if (row.value == value) return row.name;
  }
  return {};
}

// Each value's own name, without aliases.
template <typename Table>
std::vector<std::string_view> NamesIn(const Table& table) {
  std::vector<std::string_view> names;
  for (const auto& row : table) {
    if (NameOf(table, row.value) == row.name) names.push_back(row.name);
  }
  return names;
}

template <typename Table>
auto ParseName(const Table& table, std::string_view what, std::string_view typed)
    -> absl::StatusOr<decltype(table[0].value)> {
  for (const auto& row : table) {
    if (SameName(row.name, typed)) return row.value;
  }
  return UnknownNameError(what, typed, NamesIn(table));
}

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_BASE_NAMES_H_
