#include "tools/report/html.h"

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "fmt/format.h"
#include "quant/base/text.h"
#include "quant/base/units.h"
#include "quant/base/version.h"
#include "tools/report/document.h"
#include "tools/report/figures.h"
#include "tools/report/render.h"
#include "tools/report/style.h"

namespace blockfit::report {
namespace {

constexpr size_t kColors = 8;  // As many as style.css has.
constexpr std::array<std::string_view, 5> kToneClasses = {"", "muted", "verdict good",
                                                          "verdict warning", "verdict bad"};

std::string Tag(std::string_view name, std::string_view text, std::string_view css_class = "") {
  return fmt::format("<{0}{1}>{2}</{0}>", name,
                     css_class.empty() ? "" : fmt::format(R"( class="{}")", css_class),
                     EscapeHtml(text));
}

std::string ToHtml(const Heading& heading) { return Tag("h2", heading.text); }

std::string ToHtml(const Paragraph& paragraph) {
  return Tag("p", paragraph.text, kToneClasses.at(static_cast<size_t>(paragraph.tone)));
}

std::string ToHtml(const List& list) {
  std::string html = "<ul>";
  for (const std::string& item : list.items) html += Tag("li", item);
  return html + "</ul>";
}

std::string ToHtml(const Code& code) { return Tag("pre", code.text); }

std::string ToHtml(const Table& table) {
  const auto align = [&](size_t column) {
    return table.columns[column].align == Table::Align::kLeft ? "" : "number";
  };
  std::string html = R"(<div class="scroll"><table>)";
  if (HasHeader(table)) {
    html += "<tr>";
    for (size_t i = 0; i < table.columns.size(); ++i) {
      html += Tag("th", table.columns[i].title, align(i));
    }
    html += "</tr>";
  }
  for (const auto& row : table.rows) {
    html += row.total ? "\n<tr class=\"total\">" : "\n<tr>";
    for (size_t i = 0; i < table.columns.size(); ++i) html += Tag("td", CellAt(row, i), align(i));
    html += "</tr>";
  }
  return html + "</table></div>";
}

std::string ToHtml(const MemoryBars& bars) {
  const std::vector<std::string_view> legend = Legend(bars);
  const double percent_per_byte = 100 / FullScale(bars);
  std::string html = R"(<div class="bars">)";
  for (const auto& bar : bars.bars) {
    absl::StrAppend(&html, "\n", Tag("span", bar.label), R"(<div class="bar">)");
    for (const auto& segment : bar.segments) {
      if (segment.bytes <= 0) continue;
      html += fmt::format(R"(<i class="{}" style="width:{:.3f}%" title="{}: {}"></i>)",
                          ColorClass(LegendIndex(legend, segment.label)),
                          static_cast<double>(segment.bytes) * percent_per_byte,
                          EscapeHtml(segment.label), FormatBytes(segment.bytes));
    }
    if (const auto capacity = static_cast<double>(bar.capacity); capacity > 0) {
      html += fmt::format(R"(<b class="{}" style="width:{:.3f}%"></b>)",
                          UsedBytes(bar) > capacity ? "over" : "", capacity * percent_per_byte);
    }
    absl::StrAppend(&html, "</div>", Tag("span", Caption(bar), "number"));
  }
  html += R"(</div><p class="legend">)";
  for (size_t i = 0; i < legend.size(); ++i) html += LegendEntry(i, legend[i]);
  return html + "</p>";
}

std::string ToHtml(const Chart& chart) { return DrawChart(chart) + ToHtml(Tabulate(chart)); }

std::string ToHtml(const Frontier& frontier) {
  return DrawFrontier(frontier) + ToHtml(Tabulate(frontier));
}

}  // namespace

std::string EscapeHtml(std::string_view text) {
  return absl::StrReplaceAll(
      Printable(text, /*keep_lines=*/true),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string ColorClass(size_t index) { return absl::StrCat("c", index % kColors); }

std::string LegendEntry(size_t index, std::string_view label) {
  return fmt::format(R"(<span><i class="{}"></i>{}</span>)", ColorClass(index), EscapeHtml(label));
}

std::string RenderHtml(const Document& document) {
  std::string body;
  for (const Element& element : document.elements) {
    absl::StrAppend(&body, std::visit([](const auto& e) { return ToHtml(e); }, element), "\n");
  }
  return fmt::format(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}</title>
<style>
{1}</style>
<main>
<h1>{0}</h1>
{2}<footer>blockfit {3}</footer>
</main>
</html>
)",
                     EscapeHtml(document.title), ReportStyle().front().text, body, kVersion);
}

}  // namespace blockfit::report
