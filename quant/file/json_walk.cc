#include "quant/file/json_walk.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "boost/json/basic_parser_impl.hpp"
#include "quant/base/errors.h"
#include "quant/base/limits.h"

namespace blockfit {
namespace {

using Kind = JsonEvent::Kind;
using ErrorCode = boost::system::error_code;
using Text = boost::json::string_view;

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter): Boost.JSON's protocol.
class Handler {
 public:
  static constexpr size_t max_object_size = std::numeric_limits<size_t>::max();
  static constexpr size_t max_array_size = max_object_size;
  static constexpr size_t max_key_size = max_object_size;
  static constexpr size_t max_string_size = max_object_size;

  explicit Handler(absl::FunctionRef<absl::Status(const JsonEvent&)> visit) : visit_(visit) {}

  [[nodiscard]] const absl::Status& status() const { return status_; }

  bool on_object_begin(ErrorCode&) { return Enter(Kind::kObject); }
  bool on_array_begin(ErrorCode&) { return Enter(Kind::kArray); }
  bool on_object_end(size_t, ErrorCode&) { return Leave(); }
  bool on_array_end(size_t, ErrorCode&) { return Leave(); }

  // A string with escapes comes in parts.
  bool on_key_part(Text part, size_t, ErrorCode&) { return Gather(part); }
  bool on_string_part(Text part, size_t, ErrorCode&) { return Gather(part); }
  bool on_key(Text last, size_t, ErrorCode&) {
    keys_[depth_ - 1] = Whole(last);
    pending_.clear();
    return true;
  }
  bool on_string(Text last, size_t, ErrorCode&) {
    const bool go_on = Visit({.kind = Kind::kString, .text = Whole(last)});
    pending_.clear();
    return go_on;
  }

  bool on_int64(int64_t value, Text, ErrorCode&) {
    return Visit({.kind = Kind::kInteger, .integer = value});
  }
  bool on_null(ErrorCode&) { return Visit({.kind = Kind::kNull}); }
  bool on_uint64(uint64_t, Text, ErrorCode&) { return Visit({}); }
  bool on_double(double, Text, ErrorCode&) { return Visit({}); }
  bool on_bool(bool, ErrorCode&) { return Visit({}); }

  static bool on_document_begin(ErrorCode&) { return true; }
  static bool on_document_end(ErrorCode&) { return true; }
  static bool on_number_part(Text, ErrorCode&) { return true; }
  static bool on_comment_part(Text, ErrorCode&) { return true; }
  static bool on_comment(Text, ErrorCode&) { return true; }

 private:
  bool Visit(JsonEvent event) {
    event.path = std::span(keys_).first(depth_);
    status_ = visit_(event);
    return status_.ok();
  }
  bool Enter(Kind kind) {
    if (!Visit({.kind = kind})) return false;
    keys_[depth_++].clear();
    return true;
  }
  bool Leave() {
    --depth_;
    return true;
  }
  bool Gather(Text part) {
    pending_.append(part.data(), part.size());
    return true;
  }
  std::string_view Whole(Text last) {
    if (pending_.empty()) return {last.data(), last.size()};
    Gather(last);
    return pending_;
  }

  absl::FunctionRef<absl::Status(const JsonEvent&)> visit_;
  absl::Status status_;
  std::array<std::string, kMaxJsonDepth> keys_;  // The parser refuses to go deeper.
  size_t depth_ = 0;
  std::string pending_;
};
// NOLINTEND(readability-identifier-naming, readability-named-parameter)

}  // namespace

absl::Status WalkJson(std::string_view text,
                      absl::FunctionRef<absl::Status(const JsonEvent&)> visit) {
  boost::json::parse_options options;
  options.max_depth = kMaxJsonDepth;
  options.allow_infinity_and_nan = true;  // Python writes them into an index's metadata.
  boost::json::basic_parser<Handler> parser(options, visit);
  ErrorCode error;
  const size_t used = parser.write_some(/*more=*/false, text.data(), text.size(), error);
  if (!parser.handler().status().ok()) return parser.handler().status();
  if (error == boost::json::error::too_deep) {
    return BadInput("JSON is nested deeper than the limit of {}", kMaxJsonDepth);
  }
  if (error == boost::json::error::incomplete) return BadInput("the JSON is cut short");
  if (error) return BadInput("not valid JSON: {} at byte {}", error.message(), used);
  if (used < text.size()) return BadInput("not valid JSON: extra data at byte {}", used);
  return absl::OkStatus();
}

}  // namespace blockfit
