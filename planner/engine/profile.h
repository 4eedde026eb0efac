// What one range of an engine's versions does. The values are data, in configs/engines, where each
// profile lists only what changed since the one before.

#ifndef BLOCKFIT_PLANNER_ENGINE_PROFILE_H_
#define BLOCKFIT_PLANNER_ENGINE_PROFILE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "planner/budget/request.h"
#include "quant/base/json.h"

namespace blockfit {

// The keys that every engine's profile has. An engine adds a struct of rules for its own.
struct EngineProfile {
  // The versions whose source was read. `through` includes its later patches if it names none.
  EngineVersion from;
  EngineVersion through;
  bool through_any_patch = false;
  // The compute capabilities on which start-ups were measured; none if only read from source.
  std::vector<int> measured_on;
  int least_capability = 0;  // That its published builds run on.
  // The optional settings that it has, by the names of blockfit's flags. Others are refused.
  std::vector<std::string> settings;
  // Model types that it never served, or no longer does. An engine lacks one class and not its
  // relatives, so this is no trait for a child family to inherit.
  std::vector<std::string> missing_types;

  bool Covers(const EngineVersion& version) const;
  bool Has(std::string_view setting) const { return std::ranges::count(settings, setting) > 0; }
  // "0.21 to 0.25".
  std::string Versions() const;
};

// One profile of a file. The files are compiled in, so a fault in one is a bug, and aborts.
class ProfileEntry {
 public:
  explicit ProfileEntry(JsonNode node) : node_(std::move(node)) {}

  // Overwrites `value` if the entry has the key.
  template <typename Value>
  void Read(std::string_view key, Value& value) {
    keys_.push_back(key);
    if (const JsonNode node = node_[key]; node.present()) Convert(node, value);
  }
  // Adds the entry's names, if it has the key, to those of the profiles before.
  void Append(std::string_view key, std::vector<std::string>& names) {
    std::vector<std::string> more;
    Read(key, more);
    names.insert(names.end(), more.begin(), more.end());
  }

  void ReadCommonKeys(EngineProfile& profile);
  void CheckAllWereRead() const;

 private:
  static void Convert(const JsonNode& node, bool& value);
  static void Convert(const JsonNode& node, int& value);
  static void Convert(const JsonNode& node, int64_t& value);
  static void Convert(const JsonNode& node, double& value);
  static void Convert(const JsonNode& node, std::string& value);
  static void Convert(const JsonNode& node, std::vector<std::pair<std::string, int>>& values);
  template <typename Item>
  static void Convert(const JsonNode& node, std::vector<Item>& values) {
    values.assign(node.size(), Item());
    for (size_t i = 0; i < values.size(); ++i) Convert(node[i], values[i]);
  }
  // Any other value is an object that reads itself.
  template <typename Object>
  static void Convert(const JsonNode& node, Object& value) {
    ProfileEntry entry(node);
    value.Read(entry);
    entry.CheckAllWereRead();
  }

  JsonNode node_;
  std::vector<std::string_view> keys_;
};

// An engine's profiles, oldest first, each with the engine's own rules. `Rules` has a member
// `void ReadProfile(ProfileEntry&)`.
template <typename Rules>
struct Profiles {
  explicit Profiles(const JsonDocument& file) {
    const JsonNode entries = file.root()["profiles"];
    for (size_t i = 0; i < entries.size(); ++i) {
      ProfileEntry entry(entries[i]);
      entry.ReadCommonKeys(common.emplace_back(i == 0 ? EngineProfile() : common.back()));
      rules.emplace_back(i == 0 ? Rules() : rules.back()).ReadProfile(entry);
      entry.CheckAllWereRead();
    }
  }

  // `profile` is one of `common`.
  const Rules& RulesOf(const EngineProfile* profile) const {
    return rules[static_cast<size_t>(profile - common.data())];
  }

  std::vector<EngineProfile> common;
  std::vector<Rules> rules;
};

// The file NAME.json of configs/engines, which must exist.
JsonDocument EngineData(std::string_view name);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_PROFILE_H_
