#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "fmt/format.h"
#include "quant/base/units.h"
#include "tools/report/document.h"
#include "tools/report/html.h"

namespace blockfit::report {
namespace {

// The plot's edges within the 760 x 300 view.
constexpr double kLeft = 72;
constexpr double kRight = 730;
constexpr double kTop = 12;
constexpr double kBottom = 252;

// A logarithmic axis between two powers of two. Zero, which has no logarithm, takes the place of ½.
class Axis {
 public:
  Axis(const std::vector<int64_t>& values, double from, double to)
      : low_(static_cast<int>(std::floor(Log(std::ranges::min(values))))),
        high_(std::max(low_ + 1, static_cast<int>(std::ceil(Log(std::ranges::max(values)))))),
        from_(from),
        to_(to) {}

  double At(int64_t value) const {
    return from_ + (to_ - from_) * (Log(value) - low_) / (high_ - low_);
  }

  std::vector<int64_t> Ticks() const {
    constexpr int kMostTicks = 9;
    constexpr int kLargestPower = 62;
    const int step = (high_ - low_) / kMostTicks + 1;
    std::vector<int64_t> ticks;
    for (int power = low_; power <= std::min(high_, kLargestPower); power += step) {
      ticks.push_back(power < 0 ? 0 : int64_t{1} << power);
    }
    return ticks;
  }

 private:
  static double Log(int64_t value) { return std::log2(std::max(static_cast<double>(value), 0.5)); }

  int low_;
  int high_;
  double from_;
  double to_;
};

std::string DrawGrid(const Chart& chart, const Axis& x, const Axis& y) {
  std::string svg;
  for (const int64_t tick : x.Ticks()) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}">{4}</text>)",
        x.At(tick), kTop, kBottom, kBottom + 18, FormatCount(tick));
  }
  for (const int64_t tick : y.Ticks()) {
    svg += fmt::format(R"(<path class="grid" d="M{1} {0:.1f}H{2}"/>)"
                       R"(<text class="end" x="{3}" y="{0:.1f}" dy="4">{4}</text>)",
                       y.At(tick), kLeft, kRight, kLeft - 8, FormatCount(tick));
  }
  return svg + fmt::format(R"(<text x="{}" y="{}">{}</text>)"
                           R"svg(<text transform="translate(14 {}) rotate(-90)">{}</text>)svg",
                           (kLeft + kRight) / 2, kBottom + 40, EscapeHtml(chart.x_label),
                           (kTop + kBottom) / 2, EscapeHtml(chart.y_label));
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
  std::vector<int64_t> xs;
  std::vector<int64_t> ys;
  const auto cover = [&](const Chart::Point& point) {
    xs.push_back(point.x);
    ys.push_back(point.y);
  };
  for (const auto& series : chart.series) std::ranges::for_each(series.points, cover);
  if (xs.empty()) return "";
  if (chart.marker) cover(*chart.marker);
  const Axis x(xs, kLeft, kRight);
  const Axis y(ys, kBottom, kTop);

  std::string svg = DrawGrid(chart, x, y);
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
  return fmt::format(R"(<svg viewBox="0 0 760 300" role="img" aria-label="{} against {}">{}</svg>)"
                     R"(<p class="legend">{}</p>)",
                     EscapeHtml(chart.y_label), EscapeHtml(chart.x_label), svg, legend);
}

}  // namespace blockfit::report
