#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "fmt/format.h"
#include "quant/base/units.h"
#include "tools/report/document.h"
#include "tools/report/figures.h"
#include "tools/report/html.h"

namespace blockfit::report {
namespace {

// The plot's edges within the 760 x 300 view.
constexpr double kLeft = 72;
constexpr double kRight = 730;
constexpr double kTop = 12;
constexpr double kBottom = 252;

// A logarithmic axis between two powers of two. On an axis of counts, 0 takes the place of ½.
class Axis {
 public:
  Axis(std::string_view label, const std::vector<double>& values, bool counts, double from,
       double to)
      : label_(EscapeHtml(label)),
        counts_(counts),
        low_(static_cast<int>(std::floor(Log(std::ranges::min(values))))),
        high_(std::max(low_ + 1, static_cast<int>(std::ceil(Log(std::ranges::max(values)))))),
        from_(from),
        to_(to) {}

  const std::string& label() const { return label_; }
  double At(double value) const {
    return from_ + (to_ - from_) * (Log(value) - low_) / (high_ - low_);
  }

  std::vector<double> Ticks() const {
    constexpr int kMostTicks = 9;
    const int step = (high_ - low_) / kMostTicks + 1;
    std::vector<double> ticks;
    for (int power = low_; power <= high_; power += step)
      ticks.push_back(counts_ && power < 0 ? 0 : std::exp2(power));
    return ticks;
  }

 private:
  double Log(double value) const { return std::log2(std::max(value, counts_ ? 0.5 : 1e-9)); }

  std::string label_;
  bool counts_;
  int low_;
  int high_;
  double from_;
  double to_;
};

std::string DrawPlot(const Axis& x, const Axis& y, std::string_view marks,
                     std::string_view legend) {
  std::string svg;
  for (const double tick : x.Ticks()) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}">{4}</text>)",
        x.At(tick), kTop, kBottom, kBottom + 18, FormatFigure(tick));
  }
  for (const double tick : y.Ticks()) {
    svg += fmt::format(R"(<path class="grid" d="M{1} {0:.1f}H{2}"/>)"
                       R"(<text class="end" x="{3}" y="{0:.1f}" dy="4">{4}</text>)",
                       y.At(tick), kLeft, kRight, kLeft - 8, FormatFigure(tick));
  }
  svg +=
      fmt::format(R"(<text x="{}" y="{}">{}</text>)"
                  R"svg(<text transform="translate(14 {}) rotate(-90)">{}</text>)svg",
                  (kLeft + kRight) / 2, kBottom + 40, x.label(), (kTop + kBottom) / 2, y.label());
  return fmt::format(
      R"(<svg viewBox="0 0 760 300" role="img" aria-label="{} against {}">{}{}</svg>)"
      R"(<p class="legend">{}</p>)",
      y.label(), x.label(), svg, marks, legend);
}

std::string DrawSeries(const Chart::Series& series, size_t index, const Axis& x, const Axis& y) {
  std::string line;
  std::string dots;
  for (const auto& point : series.points) {
    line += fmt::format("{:.1f},{:.1f} ", x.At(point.x), y.At(point.y));
    dots +=
        fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.5"><title>{} at {}</title></circle>)",
                    x.At(point.x), y.At(point.y), FormatCount(point.y), FormatCount(point.x));
  }
  return fmt::format(R"(<g class="{}"><polyline points="{}"/>{}</g>)", ColorClass(index), line,
                     dots);
}

}  // namespace

std::string DrawChart(const Chart& chart) {
  std::vector<double> xs;
  std::vector<double> ys;
  const auto cover = [&](const Chart::Point& point) {
    xs.push_back(point.x);
    ys.push_back(point.y);
  };
  for (const auto& series : chart.series) std::ranges::for_each(series.points, cover);
  if (xs.empty()) return "";
  if (chart.marker) cover(*chart.marker);
  const Axis x(chart.x_label, xs, /*counts=*/true, kLeft, kRight);
  const Axis y(chart.y_label, ys, /*counts=*/true, kBottom, kTop);

  std::string svg;
  std::string legend;
  for (size_t i = 0; i < chart.series.size(); ++i) {
    svg += DrawSeries(chart.series[i], i, x, y);
    if (!chart.series[i].label.empty()) legend += LegendEntry(i, chart.series[i].label);
  }
  if (chart.marker) {
    svg += fmt::format(R"(<circle class="marker" cx="{:.1f}" cy="{:.1f}" r="7"/>)",
                       x.At(chart.marker->x), y.At(chart.marker->y));
    legend += R"(<span><i class="marker"></i>this workload</span>)";
  }
  return DrawPlot(x, y, svg, legend);
}

std::string DrawFrontier(const Frontier& frontier) {
  std::vector<double> xs;
  std::vector<double> ys;
  for (const auto& group : frontier.groups) {
    for (const auto& choice : group.choices) {
      xs.push_back(choice.x);
      ys.push_back(choice.y);
    }
  }
  if (xs.empty()) return "";
  const Axis x(frontier.x_label, xs, /*counts=*/false, kLeft, kRight);
  const Axis y(frontier.y_label, ys, /*counts=*/false, kBottom, kTop);

  std::string line;
  std::string svg;
  for (const auto& choice : OnFrontier(frontier)) {
    line += fmt::format("{:.1f},{:.1f} ", x.At(choice.x), y.At(choice.y));
    svg += fmt::format(R"(<circle class="marker" cx="{:.1f}" cy="{:.1f}" r="7"/>)", x.At(choice.x),
                       y.At(choice.y));
  }
  svg += fmt::format(R"(<polyline class="frontier" points="{}"/>)", line);
  std::string legend;
  for (size_t i = 0; i < frontier.groups.size(); ++i) {
    for (const auto& choice : frontier.groups[i].choices) {
      svg += fmt::format(
          R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="4"><title>{}</title></circle>)",
          ColorClass(i), x.At(choice.x), y.At(choice.y), EscapeHtml(choice.label));
    }
    if (!frontier.groups[i].choices.empty()) legend += LegendEntry(i, frontier.groups[i].label);
  }
  return DrawPlot(x, y, svg, legend + R"(<span><i class="marker"></i>on the frontier</span>)");
}

}  // namespace blockfit::report
