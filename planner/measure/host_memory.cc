#include "planner/measure/host_memory.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "quant/base/file.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

// The number after `label` at the start of a line. None if there is no such file or line, or if
// it says "max" or "unlimited".
std::optional<int64_t> NumberIn(const std::string& path, std::string_view label = "") {
  const std::string text = ReadFile(path).value_or("");
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (!line.starts_with(label)) continue;
    const std::vector<std::string_view> words =
        absl::StrSplit(line.substr(label.size()), absl::ByAnyChar(" \t"), absl::SkipEmpty());
    if (int64_t number = 0; !words.empty() && absl::SimpleAtoi(words[0], &number)) return number;
  }
  return std::nullopt;
}

struct CgroupVersion {
  std::string_view controller;  // As /proc/self/cgroup names it.
  std::string_view limit;
  std::string_view usage;
  std::string_view reclaimable_label;
};

constexpr std::array<CgroupVersion, 2> kCgroupVersions = {{
    {"", "/memory.max", "/memory.current", "inactive_file "},
    {"memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes", "total_inactive_file "},
}};

// What a group and those above it leave.
int64_t CgroupRoom(const std::string& root, const CgroupVersion& version, std::string_view group) {
  std::string folder = absl::StrCat(root, "/sys/fs/cgroup/", version.controller);
  int64_t room = kUnlimited;
  for (const std::string_view name : absl::StrSplit(group, '/')) {
    absl::StrAppend(&folder, "/", name);
    const std::optional<int64_t> limit = NumberIn(absl::StrCat(folder, version.limit));
    if (!limit) continue;
    const int64_t used = NumberIn(absl::StrCat(folder, version.usage)).value_or(0) -
                         NumberIn(folder + "/memory.stat", version.reclaimable_label).value_or(0);
    room = std::min(room, *limit - std::max<int64_t>(used, 0));
  }
  return room;
}

int64_t RoomInCgroups(const std::string& root) {
  int64_t room = kUnlimited;
  const std::string groups = ReadFile(root + "/proc/self/cgroup").value_or("");
  for (const std::string_view line : absl::StrSplit(groups, '\n')) {
    const std::vector<std::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    for (const CgroupVersion& version : kCgroupVersions) {
      if (fields.size() == 3 && fields[1] == version.controller) {
        room = std::min(room, CgroupRoom(root, version, fields[2]));
      }
    }
  }
  return room;
}

int64_t RoomInAddressSpace(const std::string& root) {
  return NumberIn(root + "/proc/self/limits", "Max address space").value_or(kUnlimited) -
         NumberIn(root + "/proc/self/status", "VmSize:").value_or(0) * kKiB;
}

}  // namespace

absl::StatusOr<int64_t> AvailableHostBytes(const std::string& root) {
  const std::optional<int64_t> available = NumberIn(root + "/proc/meminfo", "MemAvailable:");
  if (!available) return absl::UnavailableError("/proc/meminfo does not give MemAvailable");
  return std::max<int64_t>(
      0, std::min({*available * kKiB, RoomInCgroups(root), RoomInAddressSpace(root)}));
}

}  // namespace blockfit
