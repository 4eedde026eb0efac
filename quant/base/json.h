#ifndef BLOCKFIT_QUANT_BASE_JSON_H_
#define BLOCKFIT_QUANT_BASE_JSON_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quant/base/limits.h"

// The one place where JSON is read. It takes files as people save them (a byte-order mark, CRLF,
// `Infinity`, `4096.0`, `null` for "not set"), and its errors name the file, the key and the value.

namespace boost::json {
class value;
}  // namespace boost::json

namespace blockfit {

struct JsonTree;

// A place in a JsonDocument, which must outlive it. Looking up never fails: a key that is absent
// gives a node that is not present(), and reading that node gives the error.
class JsonNode {
 public:
  static constexpr int64_t kNoMinimum = std::numeric_limits<int64_t>::min();
  static constexpr int64_t kNoMaximum = std::numeric_limits<int64_t>::max();

  // A node that is not present, in no document.
  JsonNode() = default;

  // Whether there is a value other than null.
  bool present() const;
  // Whether there is an explicit null, which some configs distinguish from an absent key.
  bool is_null() const;
  bool is_bool() const;
  bool is_number() const;
  bool is_string() const;
  bool is_array() const;
  bool is_object() const;

  JsonNode operator[](std::string_view key) const;
  JsonNode operator[](size_t index) const;
  // The number of items or members; 0 for anything else.
  size_t size() const;

  absl::StatusOr<bool> Bool() const;
  absl::StatusOr<int64_t> Int(int64_t least = kNoMinimum, int64_t most = kNoMaximum) const;
  absl::StatusOr<double> Double() const;  // May be infinite, never NaN.
  absl::StatusOr<std::string_view> String() const;
  // A string as it is, or a number or boolean as JSON spells it: input for a text parser.
  // 32.000 keeps its zeros, so that a parser of counts can refuse it as ambiguous.
  absl::StatusOr<std::string> Text() const;
  absl::StatusOr<std::vector<JsonNode>> Items() const;
  absl::StatusOr<std::vector<std::pair<std::string_view, JsonNode>>> Members() const;

  // The same, with a value for a node that is not present.
  absl::StatusOr<bool> BoolOr(bool fallback) const;
  absl::StatusOr<int64_t> IntOr(int64_t fallback, int64_t least = kNoMinimum,
                                int64_t most = kNoMaximum) const;
  absl::StatusOr<double> DoubleOr(double fallback) const;
  absl::StatusOr<std::string_view> StringOr(std::string_view fallback) const;

  // Runs a text parser, such as ParseSize, on Text(), and names this place in its error.
  template <typename Parser>
  auto Parse(const Parser& parser) const -> decltype(parser(std::string_view())) {
    const absl::StatusOr<std::string> text = Text();
    if (!text.ok()) return text.status();
    auto parsed = parser(*text);
    if (!parsed.ok()) return Locate(parsed.status());
    return parsed;
  }

  // For blockfit's own formats: this must be an object with no other keys than these.
  absl::Status CheckKeys(std::span<const std::string_view> known) const;
  absl::Status CheckKeys(std::initializer_list<std::string_view> known) const {
    return CheckKeys(std::span(known.begin(), known.size()));
  }
  // For blockfit's own formats: this object's "version", from 1 to `newest`.
  absl::StatusOr<int64_t> Version(int64_t newest) const;

  // "FILE: text_config.hidden_size is -1: PROBLEM". Finding the key takes a walk of the document.
  absl::Status Error(std::string_view problem,
                     absl::StatusCode code = absl::StatusCode::kInvalidArgument) const;
  // `status` with "FILE: KEY: " before its message.
  absl::Status Locate(const absl::Status& status) const;
  // "text_config.layer_types[3]"; empty at the root. It too takes a walk of the document.
  std::string Path() const;
  // The name that the document was parsed under.
  std::string_view file() const;

  // Compact JSON; "null" for an absent key.
  std::string Serialize() const;
  // The parser's value, or nullptr for an absent key.
  const boost::json::value* raw() const { return absent_path_.empty() ? value_ : nullptr; }

 private:
  friend class JsonDocument;

  JsonNode(const JsonTree* tree, const boost::json::value* value, std::string absent_path = {})
      : tree_(tree), value_(value), absent_path_(std::move(absent_path)) {}

  std::string Where() const;

  const JsonTree* tree_ = nullptr;
  // The value itself or, for an absent key, the nearest value above it and the way down from there.
  const boost::json::value* value_ = nullptr;
  std::string absent_path_;
};

// Parsed JSON. Immutable and cheap to copy; nodes stay valid while any copy lives.
class JsonDocument {
 public:
  // `name` stands for the text in errors: a path, "standard input", "request", or nothing.
  static absl::StatusOr<JsonDocument> Parse(std::string_view text, std::string name,
                                            int64_t limit = kMaxConfigBytes);

  // Wraps a value that was built in memory.
  JsonDocument(boost::json::value value, std::string name);

  // A copy of a value that is present in another document, named by its path there.
  explicit JsonDocument(const JsonNode& part);

  JsonNode root() const;

 private:
  explicit JsonDocument(std::shared_ptr<const JsonTree> tree) : tree_(std::move(tree)) {}

  std::shared_ptr<const JsonTree> tree_;
};

// The one place where JSON is written: valid UTF-8, numbers in their shortest exact form, and null
// for what is not finite. `pretty` indents all but the innermost objects and arrays.
std::string ToJsonText(const boost::json::value& value, bool pretty = false);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_BASE_JSON_H_
