#include "tools/report/figures.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "fmt/format.h"
#include "quant/base/checked.h"
#include "quant/base/units.h"
#include "tools/report/document.h"

namespace blockfit::report {
namespace {

int64_t Sum(const MemoryBars::Bar& bar) {
  Checked sum;
  for (const auto& segment : bar.segments) sum += std::max<int64_t>(segment.bytes, 0);
  return sum.ValueOr(INT64_MAX);
}

}  // namespace

bool HasHeader(const Table& table) {
  return std::ranges::any_of(table.columns, [](const auto& c) { return !c.title.empty(); });
}

std::string_view CellAt(const Table::Row& row, size_t column) {
  return column < row.cells.size() ? std::string_view(row.cells[column]) : "";
}

Table Tabulate(const Chart& chart) {
  std::vector<int64_t> xs;
  for (const auto& series : chart.series) {
    for (const auto& point : series.points) xs.push_back(point.x);
  }
  std::ranges::sort(xs);
  xs.erase(std::ranges::unique(xs).begin(), xs.end());

  Table table;
  table.columns.push_back({chart.x_label, Table::Align::kLeft});
  for (const int64_t x : xs) table.columns.push_back({FormatCount(x)});
  for (const auto& series : chart.series) {
    std::vector<std::string>& cells = table.rows.emplace_back().cells;
    cells.push_back(series.label.empty() ? chart.y_label : series.label);
    for (const int64_t x : xs) {
      const auto point = std::ranges::find(series.points, x, &Chart::Point::x);
      cells.push_back(point == series.points.end() ? "" : FormatCount(point->y));
    }
  }
  return table;
}

std::vector<Frontier::Choice> OnFrontier(const Frontier& frontier) {
  std::vector<Frontier::Choice> best;
  for (const auto& group : frontier.groups)
    std::ranges::copy_if(group.choices, std::back_inserter(best), &Frontier::Choice::on_frontier);
  std::ranges::stable_sort(best, {}, &Frontier::Choice::x);
  return best;
}

Table Tabulate(const Frontier& frontier) {
  Table table = {.columns = {{"On the frontier", Table::Align::kLeft},
                             {frontier.x_label},
                             {frontier.y_label}}};
  for (const auto& choice : OnFrontier(frontier))
    table.rows.push_back({{choice.label, FormatFigure(choice.x), FormatFigure(choice.y)}});
  return table;
}

std::string FormatFigure(double figure) {
  if (figure < 100 || figure > 1e18) return fmt::format("{:.3g}", figure);
  return FormatCount(std::llround(figure));
}

std::vector<std::string_view> Legend(const MemoryBars& bars) {
  std::vector<std::string_view> legend;
  for (const auto& bar : bars.bars) {
    for (const auto& segment : bar.segments) {
      const bool is_new = LegendIndex(legend, segment.label) == legend.size();
      if (segment.bytes > 0 && is_new) legend.emplace_back(segment.label);
    }
  }
  return legend;
}

size_t LegendIndex(const std::vector<std::string_view>& legend, std::string_view label) {
  return std::ranges::find(legend, label) - legend.begin();
}

double UsedBytes(const MemoryBars::Bar& bar) { return static_cast<double>(Sum(bar)); }

double FullScale(const MemoryBars& bars) {
  int64_t scale = 1;
  for (const auto& bar : bars.bars) scale = std::max({scale, bar.capacity, Sum(bar)});
  return static_cast<double>(scale);
}

std::string Caption(const MemoryBars::Bar& bar) {
  const int64_t used = Sum(bar);
  if (bar.capacity <= 0) return FormatBytes(used);
  std::string caption = fmt::format("{} of {} GiB", FormatGiB(used), FormatGiB(bar.capacity));
  if (used > bar.capacity) caption += fmt::format(", {} over", FormatBytes(used - bar.capacity));
  return caption;
}

}  // namespace blockfit::report
