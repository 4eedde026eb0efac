// Reads JSON as a stream of values. A checkpoint's header or index can be 100 MB, and a tree of
// that would take up to twelve times as much.

#ifndef BLOCKFIT_QUANT_FILE_JSON_WALK_H_
#define BLOCKFIT_QUANT_FILE_JSON_WALK_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace blockfit {

struct JsonEvent {
  // An object or array is announced before its contents.
  enum class Kind : uint8_t { kObject, kArray, kString, kInteger, kNull, kOther };

  Kind kind = Kind::kOther;
  // The keys from the root down to this value, with an empty one for each array on the way.
  std::span<const std::string> path;
  std::string_view text;  // For kString.
  int64_t integer = 0;    // For kInteger.
};

// Stops at the first error, whether of the syntax or from `visit`.
absl::Status WalkJson(std::string_view text,
                      absl::FunctionRef<absl::Status(const JsonEvent&)> visit);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_FILE_JSON_WALK_H_
