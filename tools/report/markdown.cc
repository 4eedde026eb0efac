#include <cstddef>
#include <string>
#include <string_view>
#include <variant>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "quant/base/text.h"
#include "tools/report/document.h"
#include "tools/report/figures.h"
#include "tools/report/render.h"

namespace blockfit::report {
namespace {

// Escapes what could start markup, and leaves the rest readable as source.
std::string Escape(std::string_view raw) {
  const std::string text = Printable(absl::StripAsciiWhitespace(raw));
  const size_t first_word_end = text.find_first_not_of("0123456789");
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view rest = std::string_view(text).substr(i);
    const bool starts_list =
        i == first_word_end && (rest.starts_with(". ") || rest.starts_with(") ") ||
                                (i == 0 && absl::StrContains("+-=", rest[0])));
    const bool starts_link =
        rest.starts_with("://") || (rest[0] == '.' && escaped.ends_with("www"));
    if (starts_list || starts_link || absl::StrContains(R"(\`*_[]<>|&~#$@)", rest[0])) {
      escaped += '\\';
    }
    escaped += rest[0];
  }
  return escaped;
}

std::string Fenced(std::string_view text) {
  std::string fence = "```";
  while (absl::StrContains(text, fence)) fence += fence;
  return absl::StrCat(fence, "\n", text, text.ends_with('\n') ? "" : "\n", fence, "\n");
}

std::string ToMarkdown(const Heading& heading) {
  return absl::StrCat("## ", Escape(heading.text), "\n");
}

std::string ToMarkdown(const Paragraph& paragraph) {
  const std::string_view mark = paragraph.tone >= Tone::kGood ? "**" : "";
  return absl::StrCat(mark, Escape(paragraph.text), mark, "\n");
}

std::string ToMarkdown(const List& list) {
  std::string text;
  for (const std::string& item : list.items) absl::StrAppend(&text, "- ", Escape(item), "\n");
  return text;
}

std::string ToMarkdown(const Code& code) {
  return Fenced(Printable(code.text, /*keep_lines=*/true));
}

std::string ToMarkdown(const Table& table) {
  std::string text = "|";
  for (const auto& column : table.columns) absl::StrAppend(&text, " ", Escape(column.title), " |");
  text += "\n|";
  for (const auto& column : table.columns) {
    text += column.align == Table::Align::kLeft ? ":--|" : "--:|";
  }
  for (const auto& row : table.rows) {
    text += "\n|";
    for (size_t i = 0; i < table.columns.size(); ++i) {
      const std::string cell = Escape(CellAt(row, i));
      const std::string_view mark = row.total && !cell.empty() ? "**" : "";
      absl::StrAppend(&text, " ", mark, cell, mark, " |");
    }
  }
  return text + "\n";
}

std::string ToMarkdown(const MemoryBars& bars) { return Fenced(RenderText({.elements = {bars}})); }

std::string ToMarkdown(const Chart& chart) { return ToMarkdown(Tabulate(chart)); }

std::string ToMarkdown(const Frontier& frontier) { return ToMarkdown(Tabulate(frontier)); }

}  // namespace

std::string RenderMarkdown(const Document& document) {
  std::string text = absl::StrCat("# ", Escape(document.title), "\n");
  for (const Element& element : document.elements) {
    absl::StrAppend(&text, "\n", std::visit([](const auto& e) { return ToMarkdown(e); }, element));
  }
  return text;
}

}  // namespace blockfit::report
