// Requests to the Hub: who gets the token, what is tried again, and what each refusal means.

#ifndef BLOCKFIT_PLANNER_SOURCE_HUB_CLIENT_H_
#define BLOCKFIT_PLANNER_SOURCE_HUB_CLIENT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "planner/source/hub/settings.h"

namespace blockfit {

struct HubBytes {
  std::string bytes;  // Fewer than were asked for where the file ends.
  int64_t file_size = 0;
};

// Bytes `offset` to `offset + length` of the file at `path`, which starts with a slash and is
// percent-encoded. None if the repository exists but that file does not. No error has the token.
absl::StatusOr<std::optional<HubBytes>> HubGetRange(const HubSettings& settings,
                                                    std::string_view path, int64_t offset,
                                                    int64_t length);

// A whole file, or an answer of the API. More than `limit` bytes is an error.
absl::StatusOr<std::optional<std::string>> HubGet(const HubSettings& settings,
                                                  std::string_view path, int64_t limit);

// Leaves only letters, digits, "-._~" and the characters of `keep` as they are.
std::string PercentEncode(std::string_view text, std::string_view keep = {});

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SOURCE_HUB_CLIENT_H_
