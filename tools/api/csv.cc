#include "tools/api/csv.h"

#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "boost/json.hpp"
#include "quant/base/json.h"
#include "quant/base/secrets.h"
#include "quant/base/text.h"

namespace blockfit {
namespace {

void Flatten(const boost::json::object& object, const std::string& path,
             boost::json::object& flat) {
  for (const auto& [key, value] : object) {
    const std::string name = absl::StrCat(path, std::string_view(key));
    if (value.is_object()) {
      Flatten(value.get_object(), name + ".", flat);
    } else if (!value.is_array()) {
      flat[name] = value;
    }
  }
}

// A spreadsheet runs a cell that starts as a formula does, even in quotes, but not after a '.
std::string TextCell(std::string_view raw) {
  std::string text = Printable(WithoutSecrets(raw));
  const std::string_view start = absl::StripLeadingAsciiWhitespace(text);
  const bool formula = !start.empty() && absl::StrContains("=+-@", start.front());
  if (!formula && text.find_first_of(",;\"") == std::string::npos) return text;
  return absl::StrCat("\"", formula ? "'" : "", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

std::string Cell(const boost::json::value* value) {
  if (value == nullptr || value->is_null()) return "";
  if (value->is_double() && !std::isfinite(value->get_double())) return "";
  return value->is_string() ? TextCell(value->get_string()) : ToJsonText(*value);
}

}  // namespace

std::string ToCsv(const boost::json::array& rows) {
  std::vector<boost::json::object> lines;
  boost::json::object columns;
  for (const boost::json::value& row : rows) {
    Flatten(row.get_object(), "", lines.emplace_back());
    for (const auto& member : lines.back()) columns[member.key()];
  }
  const auto line_of = [&columns](const auto& cell) {
    const auto append = [&cell](std::string* out, const auto& column) {
      *out += cell(column.key());
    };
    return absl::StrJoin(columns, ",", append) + "\r\n";
  };
  std::string text = line_of(TextCell);
  for (const boost::json::object& line : lines)
    text += line_of([&line](std::string_view key) { return Cell(line.if_contains(key)); });
  return text;
}

}  // namespace blockfit
