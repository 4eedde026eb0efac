#ifndef BLOCKFIT_TOOLS_REPORT_FIGURES_H_
#define BLOCKFIT_TOOLS_REPORT_FIGURES_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "tools/report/document.h"

// The layout of tables, bars and charts that all renderers share.

namespace blockfit::report {

bool HasHeader(const Table& table);
std::string_view CellAt(const Table::Row& row, size_t column);

// A chart's numbers: a column for each x, a row for each series.
Table Tabulate(const Chart& chart);

// The choices on the frontier, by rising x, and their numbers.
std::vector<Frontier::Choice> OnFrontier(const Frontier& frontier);
Table Tabulate(const Frontier& frontier);
// To three digits or a whole number: "0.125", "41.7", "1,200".
std::string FormatFigure(double figure);

// The labels of the segments that are not empty, in order of first use. A label's index is its
// colour.
std::vector<std::string_view> Legend(const MemoryBars& bars);
size_t LegendIndex(const std::vector<std::string_view>& legend, std::string_view label);

double UsedBytes(const MemoryBars::Bar& bar);

// The bytes that the full width of the figure stands for; above 0.
double FullScale(const MemoryBars& bars);

// "61.20 of 79.19 GiB", and by how much the bar is over.
std::string Caption(const MemoryBars::Bar& bar);

}  // namespace blockfit::report

#endif  // BLOCKFIT_TOOLS_REPORT_FIGURES_H_
