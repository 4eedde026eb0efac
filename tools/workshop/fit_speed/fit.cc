#include "tools/workshop/fit_speed/fit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "planner/speed/constants.h"
#include "planner/speed/speed.h"
#include "tools/workshop/fit_speed/points.h"

namespace blockfit {
namespace {

constexpr size_t kCount = kSpeedConstants.size();
constexpr int kRounds = 20;
// Runs of one set-up differ by about this much.
constexpr double kNoise = 0.1;
// The first token is the noisiest figure, and sources mix its mean with its median.
constexpr SpeedFigures kFigureWeights = {1, 1, 0.4};
constexpr double kUsualWeight = 0.5;
// The share of held-out points that are no slower than the band's bad end.
constexpr double kCoverage = 0.9;

// Round figures to start from. A constant that no point bears on stays here.
constexpr SpeedConstants kUsual = {.bandwidth_share = 0.85,
                                   .compute_share = 0.7,
                                   .narrow_share = 0.8,
                                   .expert_share = 0.6,
                                   .attention_share = 0.5,
                                   .pcie_share = 0.3,
                                   .pipeline_overlap = 0.5,
                                   .block_us = 30,
                                   .expert_block_us = 30,
                                   .latent_block_us = 20,
                                   .request_us = 10,
                                   .fabric_round_us = 4,
                                   .pcie_round_us = 15,
                                   .launch_us = 600,
                                   .amd_overhead = 2,
                                   .front_end_ms = 10,
                                   .step_band = 1,
                                   .wait_band = 1};

// A share cannot pass 1. Unbounded, the front end would stand in for queues that the model misses,
// and slow every lone request's first token.
double Ceiling(double SpeedConstants::* value) {
  if (value == &SpeedConstants::front_end_ms) return 25;
  return kUsual.*value < 1 ? 1 : HUGE_VAL;
}

std::vector<double> Misses(std::span<const SpeedPoint> points, std::string_view without,
                           const SpeedConstants& constants) {
  std::vector<double> misses;
  for (const SpeedPoint& point : points) {
    if (point.source == without || !point.plan.speed) continue;
    const SpeedFigures predicted = point.Predict(constants);
    for (size_t i = 0; i < predicted.size(); ++i) {
      if (point.observed[i] > 0)
        misses.push_back(kFigureWeights[i] * std::log(predicted[i] / point.observed[i]));
    }
  }
  for (const SpeedConstant& constant : kSpeedConstants)
    misses.push_back(kUsualWeight * std::log(constants.*constant.value / kUsual.*constant.value));
  return misses;
}

// One reweighted Gauss-Newton step in the constants' logarithms, solved one constant at a time.
void Improve(std::span<const SpeedPoint> points, std::string_view without,
             SpeedConstants& constants) {
  constexpr double kProbe = 0.01;
  constexpr int kSweeps = 200;
  const std::vector<double> misses = Misses(points, without, constants);
  std::array<std::vector<double>, kCount> slopes;
  for (size_t i = 0; i < kCount; ++i) {
    SpeedConstants probe = constants;
    probe.*kSpeedConstants[i].value *= std::exp(kProbe);
    slopes[i] = Misses(points, without, probe);
    for (size_t r = 0; r < misses.size(); ++r) slopes[i][r] = (slopes[i][r] - misses[r]) / kProbe;
  }
  std::array<std::array<double, kCount>, kCount> curvature = {};
  std::array<double, kCount> gradient = {};
  for (size_t r = 0; r < misses.size(); ++r) {
    const double weight = 1 / std::hypot(1, misses[r] / kNoise);
    for (size_t i = 0; i < kCount; ++i) {
      gradient[i] += weight * slopes[i][r] * misses[r];
      for (size_t j = 0; j < kCount; ++j) curvature[i][j] += weight * slopes[i][r] * slopes[j][r];
    }
  }
  std::array<double, kCount> step = {};
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (size_t i = 0; i < kCount; ++i) {
      double rest = gradient[i];
      for (size_t j = 0; j < kCount; ++j) rest += curvature[i][j] * step[j];
      const auto value = kSpeedConstants[i].value;
      const double most = std::min(std::log(Ceiling(value) / constants.*value), 0.5);
      step[i] = std::clamp(step[i] - rest / curvature[i][i], -0.5, most);
    }
  }
  for (size_t i = 0; i < kCount; ++i) constants.*kSpeedConstants[i].value *= std::exp(step[i]);
}

}  // namespace

double QuantileOf(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return values[static_cast<size_t>(std::ceil(share * static_cast<double>(values.size()))) - 1];
}

SpeedConstants FitSpeedConstants(std::span<const SpeedPoint> points, std::string_view without) {
  SpeedConstants constants = kUsual;
  for (int round = 0; round < kRounds; ++round) Improve(points, without, constants);
  return constants;
}

SpeedFit FitSpeedAndValidate(std::span<const SpeedPoint> points) {
  SpeedFit fit = {.constants = FitSpeedConstants(points)};
  std::map<std::string_view, SpeedConstants> without;
  std::vector<double> steps;
  for (const SpeedPoint& point : points) {
    if (!without.contains(point.source))
      without[point.source] = FitSpeedConstants(points, point.source);
    fit.fitted.push_back(point.Predict(fit.constants));
    const auto [tpot, rate, ttft] = fit.held_out.emplace_back(point.Predict(without[point.source]));
    if (!point.plan.speed) continue;
    const auto [seen_tpot, seen_rate, seen_ttft] = point.observed;
    steps.push_back(seen_tpot > 0 ? seen_tpot / tpot : rate / seen_rate);
  }
  fit.constants.step_band = std::max(QuantileOf(std::move(steps), kCoverage), 1.0);
  // The bad end of the first token's band is linear in the waits' factor.
  std::vector<double> waits;
  for (const SpeedPoint& point : points) {
    if (!point.plan.speed || point.observed[2] == 0) continue;
    SpeedConstants unseen = without[point.source];
    unseen.step_band = fit.constants.step_band;
    const auto worst_ms = [&](double factor) {
      unseen.wait_band = factor;
      return 1e3 * EstimateSpeed(point.plan, point.request, unseen).first_token_seconds.high;
    };
    waits.push_back(1 + (point.observed[2] - worst_ms(1)) / (worst_ms(2) - worst_ms(1)));
  }
  fit.constants.wait_band = std::max(QuantileOf(std::move(waits), kCoverage), 1.0);
  return fit;
}

}  // namespace blockfit
