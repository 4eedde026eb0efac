#ifndef BLOCKFIT_TOOLS_REPORT_HTML_H_
#define BLOCKFIT_TOOLS_REPORT_HTML_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "tools/report/document.h"

// Shared by the two halves of the HTML renderer.

namespace blockfit::report {

// Safe between tags and inside a quoted attribute.
std::string EscapeHtml(std::string_view text);

// The CSS class that colours the legend's entry at `index`.
std::string ColorClass(size_t index);
std::string LegendEntry(size_t index, std::string_view label);

// Each is an inline SVG with its legend.
std::string DrawChart(const Chart& chart);
std::string DrawFrontier(const Frontier& frontier);

}  // namespace blockfit::report

#endif  // BLOCKFIT_TOOLS_REPORT_HTML_H_
