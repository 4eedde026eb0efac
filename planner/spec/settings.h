// A config seen through a family: each setting is fixed by the family, or read from the config
// under the family's keys and with its default, or not set.

#ifndef BLOCKFIT_PLANNER_SPEC_SETTINGS_H_
#define BLOCKFIT_PLANNER_SPEC_SETTINGS_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/inventory/defaulted.h"
#include "planner/spec/config_section.h"
#include "planner/spec/family.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/names.h"

namespace blockfit {

// The layer that settings are read for, which a family's cases can test.
struct LayerContext {
  std::string_view layer_type;
  std::string_view mlp_type;
  JsonNode overrides;  // Keys that take the place of the config's in this layer.
};

// Reads never fail on the spot. They keep the first error for status() and return a harmless
// value, so that a part reads as a plain list of its fields. The documents must outlive this.
class Settings {
 public:
  // With the family's entries applied, and those of their cases that hold.
  Settings(ConfigSection config, const Family& family, const LayerContext& layer = {});

  // Takes in an entry's "defaults", "keys" and "fixed".
  void Apply(const JsonNode& entry);

  // The value, wherever it comes from. Not present if the setting is not set.
  JsonNode Find(std::string_view name) const;

  // From 1 to `most`. Size requires it; OptionalSize takes "auto" for "not set".
  int64_t Size(std::string_view name, int64_t most = kMaxDimension);
  int64_t Size(const JsonNode& value, int64_t most = kMaxDimension);
  std::optional<int64_t> OptionalSize(std::string_view name, int64_t most = kMaxDimension);
  // From 0 to `most`; 0 if not set.
  int64_t Count(std::string_view name, int64_t most = kMaxDimension);
  // False if not set.
  bool Flag(std::string_view name);
  // Whether it is set, and is neither false nor 0.
  bool Holds(std::string_view name);

  // One of a table's names; the first if not set.
  template <typename Table>
  auto Choice(std::string_view name, const Table& table) {
    const JsonNode value = Find(name);
    if (!value.present()) return table[0].value;
    return Take(value.Parse([&](std::string_view text) { return ParseName(table, name, text); }),
                table[0].value);
  }

  // The result's value or, after keeping its error, `fallback`.
  template <typename T>
  T Take(absl::StatusOr<T> result, T fallback = {}) {
    if (result.ok()) return *std::move(result);
    Fail(result.status());
    return fallback;
  }
  void Fail(const absl::Status& error) { status_.Update(error); }
  // Fails with a message that names the setting's key and value.
  void Reject(std::string_view name, std::string_view problem);
  const absl::Status& status() const { return status_; }

  // An array's items and an object's members; none if it is not present.
  std::vector<JsonNode> Items(const JsonNode& array);
  std::vector<std::pair<std::string_view, JsonNode>> Members(const JsonNode& object);

  // The entries and cases that were applied, in order.
  const std::vector<JsonNode>& entries() const { return entries_; }
  // The largest size that was read from the config.
  const JsonNode& largest_size() const { return largest_size_; }
  // The main dimensions that were read and that the config does not give.
  Defaulted& defaulted() { return defaulted_; }
  void NoteIfDefaulted(std::string_view name);

 private:
  struct Binding {
    JsonNode value;  // Fixed, or the default.
    JsonNode keys;   // Where the config has it; the setting's own name if not present.
    bool read = false;
  };

  JsonNode FindInConfig(std::string_view name, const Binding& binding) const;
  JsonNode AtKey(std::string_view key) const;
  bool Matches(const JsonNode& conditions, const LayerContext& layer);
  void Refuse(const JsonNode& unsupported_case);

  ConfigSection section_;
  JsonNode config_;
  JsonNode overrides_;
  absl::flat_hash_map<std::string_view, Binding> bindings_;
  std::vector<JsonNode> entries_;
  absl::Status status_;
  Defaulted defaulted_;
  JsonNode largest_size_;
  int64_t largest_ = 0;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_SETTINGS_H_
