// Boost.JSON's serializer cannot indent, and writes 14.53 as 1.453E1.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "boost/json.hpp"
#include "fmt/format.h"
#include "quant/base/json.h"
#include "quant/base/text.h"

namespace blockfit {
namespace {

namespace json = boost::json;

class JsonWriter {
 public:
  JsonWriter(bool pretty, std::string* out) : pretty_(pretty), out_(*out) {}

  void Write(const json::value& value) {
    switch (value.kind()) {
      case json::kind::object:
        WriteAll(value.get_object(), '{', '}');
        break;
      case json::kind::array:
        WriteAll(value.get_array(), '[', ']');
        break;
      case json::kind::string:
        WriteString(value.get_string());
        break;
      case json::kind::int64:
        absl::StrAppend(&out_, value.get_int64());
        break;
      case json::kind::double_:
        WriteDouble(value.get_double());
        break;
      default:
        out_ += json::serialize(value);
    }
  }

 private:
  static bool IsStructured(const json::value& item) { return item.is_structured(); }
  static bool IsStructured(const json::key_value_pair& item) {
    return item.value().is_structured();
  }

  void Write(const json::key_value_pair& member) {
    WriteString(member.key());
    out_ += pretty_ ? ": " : ":";
    Write(member.value());
  }

  template <typename Container>
  void WriteAll(const Container& items, char open, char close) {
    const bool indented =
        pretty_ && std::ranges::any_of(items, [](const auto& item) { return IsStructured(item); });
    out_ += open;
    ++depth_;
    for (const auto& item : items) {
      if (&item != items.begin()) out_ += pretty_ && !indented ? ", " : ",";
      if (indented) StartLine();
      Write(item);
    }
    --depth_;
    if (indented) StartLine();
    out_ += close;
  }

  void WriteString(std::string_view text) {
    const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
    if (std::ranges::all_of(text, is_plain)) {
      absl::StrAppend(&out_, "\"", text, "\"");
    } else {
      out_ += json::serialize(json::string_view(ValidUtf8(text)));
    }
  }

  void WriteDouble(double number) {
    const std::string text = std::isfinite(number) ? fmt::to_string(number) : "null";
    // A key keeps its type for readers that tell 2 from 2.0.
    absl::StrAppend(&out_, text, text.find_first_of(".en") == std::string::npos ? ".0" : "");
  }

  void StartLine() {
    out_ += '\n';
    out_.append(2 * depth_, ' ');
  }

  bool pretty_;
  std::string& out_;
  size_t depth_ = 0;
};

}  // namespace

std::string ToJsonText(const json::value& value, bool pretty) {
  std::string text;
  JsonWriter(pretty, &text).Write(value);
  return text;
}

}  // namespace blockfit
