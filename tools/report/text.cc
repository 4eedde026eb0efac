#include "quant/base/text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tools/report/document.h"
#include "tools/report/figures.h"
#include "tools/report/render.h"

namespace blockfit::report {
namespace {

constexpr size_t kLineWidth = 100;
constexpr int kBarWidth = 48;

// ANSI graphic renditions.
constexpr std::string_view kBold = "1";
constexpr std::string_view kFaint = "2";
constexpr std::array<std::string_view, 5> kToneStyles = {"", kFaint, "1;32", "1;33", "1;31"};

// Glyphs differ too, so that a bar can be read without colour.
struct Fill {
  std::string_view glyph;
  std::string_view style;
};
constexpr auto kFills = std::to_array<Fill>({{"█", "34"},
                                             {"▓", "32"},
                                             {"▒", "33"},
                                             {"░", "35"},
                                             {"▚", "36"},
                                             {"▄", "37"},
                                             {"▀", "94"},
                                             {"≡", "92"}});

size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char c) { return (c & 0xC0U) != 0x80U; });
}

std::string Repeat(std::string_view glyph, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += glyph;
  return text;
}

std::string Pad(std::string_view text, size_t width, Table::Align align) {
  const std::string printable = Printable(text);
  const std::string padding(width - Width(printable), ' ');
  return align == Table::Align::kLeft ? printable + padding : padding + printable;
}

class TextWriter {
 public:
  TextWriter(bool color, std::string* out) : color_(color), out_(*out) {}

  void operator()(const Heading& heading) { Line(Printable(heading.text), kBold); }

  void operator()(const Paragraph& paragraph) {
    Wrap(paragraph.text, "", kToneStyles.at(static_cast<size_t>(paragraph.tone)));
  }

  void operator()(const List& list) {
    for (const std::string& item : list.items) Wrap(item, "- ", "");
  }

  void operator()(const Code& code) { Line(Printable(code.text, /*keep_lines=*/true)); }

  void operator()(const Chart& chart) { (*this)(Tabulate(chart)); }

  void operator()(const Frontier& frontier) { (*this)(Tabulate(frontier)); }

  void operator()(const Table& table) {
    Table::Row header;
    std::vector<size_t> widths;
    for (size_t i = 0; i < table.columns.size(); ++i) {
      header.cells.push_back(table.columns[i].title);
      size_t& width = widths.emplace_back(Width(Printable(table.columns[i].title)));
      for (const auto& row : table.rows) width = std::max(width, Width(Printable(CellAt(row, i))));
    }
    const auto lay_out = [&](const Table::Row& row) {
      std::string line;
      for (size_t i = 0; i < widths.size(); ++i) {
        absl::StrAppend(&line, Pad(CellAt(row, i), widths[i], table.columns[i].align), "  ");
      }
      absl::StripTrailingAsciiWhitespace(&line);
      return line;
    };
    size_t full_width = 0;
    for (const size_t width : widths) full_width += width + (full_width == 0 ? 0 : 2);

    if (HasHeader(table)) Line(lay_out(header), kFaint);
    bool after_total = false;
    for (const auto& row : table.rows) {
      if (row.total && !after_total) Line(Repeat("─", full_width), kFaint);
      Line(lay_out(row), row.total ? kBold : "");
      after_total = row.total;
    }
  }

  void operator()(const MemoryBars& bars) {
    const std::vector<std::string_view> legend = Legend(bars);
    size_t label_width = 0;
    for (const auto& bar : bars.bars) {
      label_width = std::max(label_width, Width(Printable(bar.label)));
    }
    const double scale = FullScale(bars);
    for (const auto& bar : bars.bars) {
      Line(absl::StrCat(Pad(bar.label, label_width, Table::Align::kLeft), "  ",
                        Draw(bar, legend, scale), "  ", Caption(bar)));
    }
    std::string line(label_width, ' ');
    for (size_t i = 0; i < legend.size(); ++i) {
      absl::StrAppend(&line, "  ", Cells(i, 1), " ", Printable(legend[i]));
    }
    Line(line);
  }

 private:
  std::string Styled(std::string_view text, std::string_view style) const {
    if (!color_ || style.empty() || text.empty()) return std::string(text);
    return absl::StrCat("\x1b[", style, "m", text, "\x1b[0m");
  }

  void Line(std::string_view text, std::string_view style = "") {
    absl::StrAppend(&out_, Styled(text, style), "\n");
  }

  void Wrap(std::string_view text, std::string_view bullet, std::string_view style) {
    const std::string printable = Printable(text);
    std::string line(bullet);
    for (const std::string_view word : absl::StrSplit(printable, ' ', absl::SkipEmpty())) {
      if (line.size() > bullet.size() && Width(line) + Width(word) >= kLineWidth) {
        Line(line, style);
        line.assign(bullet.size(), ' ');
      }
      absl::StrAppend(&line, line.size() > bullet.size() ? " " : "", word);
    }
    Line(line, style);
  }

  std::string Cells(size_t legend_index, size_t count) const {
    const Fill& fill = kFills.at(legend_index % kFills.size());
    return Styled(Repeat(fill.glyph, count), fill.style);
  }

  // Rounds each segment's end, not its length, so that errors do not add up along the bar.
  std::string Draw(const MemoryBars::Bar& bar, const std::vector<std::string_view>& legend,
                   double scale) const {
    size_t drawn = 0;
    const auto advance_to = [&](double bytes) {
      const auto end = static_cast<size_t>(std::round(std::min(bytes / scale, 1.0) * kBarWidth));
      const size_t cells = std::max(end, drawn) - drawn;
      drawn += cells;
      return cells;
    };
    std::string text;
    double bytes = 0;
    for (const auto& segment : bar.segments) {
      bytes += std::max(static_cast<double>(segment.bytes), 0.0);
      text += Cells(LegendIndex(legend, segment.label), advance_to(bytes));
    }
    text +=
        Styled(Repeat("·", advance_to(std::max(static_cast<double>(bar.capacity), 0.0))), kFaint);
    return text + Repeat(" ", advance_to(scale));
  }

  bool color_;
  std::string& out_;
};

}  // namespace

std::string RenderText(const Document& document, bool color) {
  std::string text;
  TextWriter writer(color, &text);
  bool wants_gap = false;
  for (const Element& element : document.elements) {
    if (wants_gap) text += '\n';
    std::visit(writer, element);
    wants_gap = !std::holds_alternative<Heading>(element);
  }
  return text;
}

}  // namespace blockfit::report
