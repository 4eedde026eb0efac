#include "quant/base/yaml.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "boost/json.hpp"
#include "quant/base/errors.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/base/units.h"
#include "yaml-cpp/yaml.h"

namespace blockfit {
namespace {

constexpr int64_t kMaxYamlBytes = kMiB;
constexpr int kDeepestYaml = 64;
// What any value is counted as beside its text, so that many empty ones are limited too.
constexpr int64_t kValueBytes = 32;

boost::json::value Scalar(const YAML::Node& node) {
  const std::string& text = node.Scalar();
  if (node.Tag() != "?") return boost::json::string(text);  // It was quoted.
  // yaml-cpp would take a lone y or n as well.
  if (bool flag = false; text.size() > 1 && YAML::convert<bool>::decode(node, flag)) return flag;
  boost::system::error_code error;
  boost::json::value number = boost::json::parse(text, error);
  return !error && number.is_number() ? std::move(number) : boost::json::string(text);
}

// What editors and chat windows do to a file, which the parser's own message would not reveal.
std::optional<std::string_view> LikelyCause(std::string_view text) {
  if (absl::StrContains(text, "\n\t")) return "it is indented with tabs";
  if (absl::StrContains(text, "\u00A0")) return "the file has a non-breaking space";
  if (text.starts_with("```")) return "it starts with a Markdown fence";
  if (absl::StrContains(text, '\r') && !absl::StrContains(text, '\n'))
    return "its lines end in a lone carriage return";
  return std::nullopt;
}

// An alias is a reference, so a small file can stand for a huge or endless tree. `room` stops that.
absl::StatusOr<boost::json::value> ToJsonValue(const YAML::Node& node, int depth, int64_t& room) {
  room -= kValueBytes + std::ssize(node.Scalar());
  if (room < 0 || depth > kDeepestYaml) {
    return BadInput("with its aliases written out, it is past the limit of {} or {} levels",
                    FormatBytes(kMaxConfigBytes), kDeepestYaml);
  }
  if (node.IsScalar()) return Scalar(node);
  if (node.IsSequence()) {
    boost::json::array items;
    for (const YAML::Node& item : node) {
      ASSIGN_OR_RETURN(items.emplace_back(nullptr), ToJsonValue(item, depth + 1, room));
    }
    return items;
  }
  if (!node.IsMap()) return boost::json::value();
  boost::json::object members;
  for (const auto& member : node) {
    const std::string& key = member.first.Scalar();
    room -= std::ssize(key);
    ASSIGN_OR_RETURN(boost::json::value value, ToJsonValue(member.second, depth + 1, room));
    if (key != "<<" || !value.is_object()) {
      members[key] = std::move(value);
      continue;
    }
    // A merge gives way to the mapping's own keys, wherever they stand.
    for (const auto& merged : value.get_object()) members.insert(merged);
  }
  return members;
}

}  // namespace

absl::StatusOr<JsonDocument> ParseYaml(std::string_view text, std::string name) {
  const absl::StatusOr<std::string_view> utf8 = Utf8Text(text);
  RETURN_IF_ERROR(WithContext(name, utf8.status()));
  // yaml-cpp's tree takes a few hundred times the bytes of its text.
  if (std::ssize(text) > kMaxYamlBytes) {
    return BadInput("{}: a YAML file is limited to {}", name, FormatBytes(kMaxYamlBytes));
  }
  try {
    int64_t room = kMaxConfigBytes;
    absl::StatusOr<boost::json::value> root = ToJsonValue(YAML::Load(std::string(*utf8)), 0, room);
    RETURN_IF_ERROR(WithContext(name, root.status()));
    return JsonDocument(*std::move(root), std::move(name));
  } catch (const YAML::Exception& error) {
    // After a colon, the message quotes the file, which may hold secrets.
    return BadInput("{}: line {} is not YAML: {}", name, error.mark.line + 1,
                    LikelyCause(*utf8).value_or(error.msg.substr(0, error.msg.find(':'))));
  }
}

}  // namespace blockfit
