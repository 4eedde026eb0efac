// Lets a reader of JSON be a plain list of its fields: a read that fails keeps its error here and
// returns a harmless value.

#ifndef BLOCKFIT_PLANNER_RECIPE_FIRST_ERROR_H_
#define BLOCKFIT_PLANNER_RECIPE_FIRST_ERROR_H_

#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quant/base/json.h"
#include "quant/base/names.h"

namespace blockfit::recipe {

// Named values, in the order of their file.
template <typename T>
using Table = std::vector<std::pair<std::string_view, T>>;

class FirstError {
 public:
  void Fail(const absl::Status& error) { status_.Update(error); }
  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }

  // The result's value or, after keeping its error, `fallback`.
  template <typename T>
  T Take(absl::StatusOr<T> result, T fallback = {}) {
    if (result.ok()) return *std::move(result);
    Fail(result.status());
    return fallback;
  }

  // The value of the table's row that `node` names.
  auto Choose(const JsonNode& node, std::string_view what, const auto& table) {
    return Take(node.Parse([&](std::string_view name) { return ParseName(table, what, name); }),
                table[0].value);
  }

  // An array's items and an object's members; none if it is not present.
  std::vector<JsonNode> Items(const JsonNode& array) {
    return array.present() ? Take(array.Items()) : std::vector<JsonNode>();
  }
  Table<JsonNode> Members(const JsonNode& object) {
    return object.present() ? Take(object.Members()) : Table<JsonNode>();
  }

 private:
  absl::Status status_;
};

}  // namespace blockfit::recipe

#endif  // BLOCKFIT_PLANNER_RECIPE_FIRST_ERROR_H_
