#include "planner/speed/load.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <optional>

#include "planner/budget/pages.h"
#include "planner/budget/request.h"
#include "planner/budget/result.h"
#include "planner/speed/constants.h"
#include "planner/speed/step.h"
#include "planner/workload/lengths.h"
#include "planner/workload/traffic.h"

namespace blockfit {
namespace {

// Users who finish in one step come back in the next, so after the first wave each finds about this
// many full steps of prompts ahead of it.
constexpr double kStepsAhead = 3;

// Of a gamma variable with a mean of 1, after Wilson and Hilferty.
double GammaPercentile(double variance, double share) {
  variance = std::min(variance, 4.0);
  const double root = 1 - variance / 9 + NormalScore(share) * std::sqrt(variance) / 3;
  return std::max(root * root * root, 0.0);
}

// Of a wait with this mean, which only some requests have. Theirs has this relative variance.
double WaitPercentile(double mean, double chance, double variance, double share) {
  if (chance <= 1 - share + 1e-6) return 0;
  return mean / chance * GammaPercentile(variance, 1 - (1 - share) / chance);
}

}  // namespace

SteadyLoad::SteadyLoad(const PlanResult& plan, const PlanRequest& request, const Traffic& traffic,
                       const SpeedConstants& constants, bool endless_cache)
    : work_(*plan.work),
      traffic_(traffic),
      steps_(work_, constants, request.acceptance, request.corrections.step_scale),
      front_end_(traffic.phase == Phase::kDecode ? 0 : steps_.front_end()),
      chunk_(static_cast<double>(plan.settings.max_batched_tokens)),
      // A prompt that is shorter than the prefix saves only its own length.
      prefix_(work_.caches_prefixes && request.shared_prefix > 0
                  ? traffic.input.CutTo(request.shared_prefix).mean()
                  : 0),
      prompt_(traffic.phase == Phase::kDecode ? 0 : std::max(traffic.input.mean() - prefix_, 1.0)),
      output_(traffic.phase == Phase::kPrefill ? 1 : traffic.output.mean()),
      decode_steps_((output_ - 1) / steps_.tokens_per_step()),
      prompt_steps_(std::max(prompt_ / chunk_, 1.0)),
      // A long answer is under way for longer, and a long prompt has more tokens.
      decode_context_(traffic.input.mean() + output_ * (1 + traffic.output.spread()) / 2),
      prompt_context_((traffic.input.mean_square() / traffic.input.mean() + prefix_) / 2),
      mixes_(work_.mixes_prefill || traffic.phase == Phase::kPrefill),
      most_running_(static_cast<double>(plan.settings.max_seqs)) {
  const auto limit = [this](double running, SpeedBinding binding) {
    if (running >= most_running_) return;
    most_running_ = std::max(running, 1.0);
    room_binding_ = binding;
  };
  if (!endless_cache) {
    limit(static_cast<double>(plan.cache.max_requests), SpeedBinding::kCache);
    limit(RoomInCache(plan.cache), SpeedBinding::kCache);
  }
  if (mixes_) {
    // Beyond this, prompts and answers together need more tokens than the steps have.
    const double tokens = prompt_ + decode_steps_ * (1 + work_.proposed_tokens);
    limit(steps_.lanes() * chunk_ * (decode_steps_ + prompt_steps_) / std::max(tokens, 1.0),
          SpeedBinding::kCompute);
  }
  reading_ = ReadingSeconds(most_running_);
  full_ = Staggered(most_running_);
  full_.rate = most_running_ / Holding(full_);
  full_.saturated = true;
}

// An engine takes pages as a request grows, so the mean one holds half of its answer.
double SteadyLoad::RoomInCache(const CacheLayout& cache) const {
  double own = 0;
  auto pool = static_cast<double>(cache.pages - cache.reserved_pages);
  for (const CacheGroup& group : cache.groups) {
    const auto count = static_cast<double>(group.count);
    const auto page = static_cast<double>(group.tokens_per_page);
    if (group.kind == CacheGroupKind::kFull) {
      const double shared = cache.shares_prefixes ? std::min(prefix_, decode_context_) : 0;
      own += count * ((decode_context_ - shared) / page + 0.5);
      pool -= count * shared / page;
    } else if (group.kind == CacheGroupKind::kSliding || group.kind == CacheGroupKind::kChunked) {
      own += count * (std::min(decode_context_, static_cast<double>(group.window)) / page + 1);
    } else {
      own += static_cast<double>(PagesPerRequest(group, 1));
    }
  }
  return own > 0 ? pool / own : most_running_;
}

// From a prompt's first step to its first token, beside so many decodes and others' tokens.
double SteadyLoad::PromptSeconds(double tokens, double context, double decodes,
                                 double other_tokens) const {
  if (prompt_ == 0) return 0;
  const double pieces = std::max(tokens / chunk_, 1.0);
  return pieces * steps_
                      .Time({.decodes = mixes_ ? decodes : 0,
                             .decode_context = decode_context_,
                             .prompt_tokens = std::min(tokens / pieces + other_tokens, chunk_),
                             .prompt_context = context,
                             .prompt_groups = 1 / work_.attention_groups})
                      .total();
}

// For each of so many prompts that are packed into as few steps as can be.
double SteadyLoad::ReadingSeconds(double prompts) const {
  if (prompt_ == 0) return 0;
  const double packed = std::min(prompts * prompt_, chunk_);
  return steps_.Time({.prompt_tokens = packed, .prompt_context = prompt_context_}).total() *
         prompt_ / packed;
}

// How long a request keeps its place among the running ones.
double SteadyLoad::Holding(const Service& service) const {
  const double own = service.prompt + (output_ - 1) * service.per_token;
  return std::max({own, service.per_token, service.running / steps_.lanes() * reading_});
}

Service SteadyLoad::Staggered(double running) const {
  const double batch = running / std::min(steps_.lanes(), running);
  const Batch decoding = {.decodes = batch, .decode_context = decode_context_};
  Service service = {.running = running, .step = steps_.Time(decoding)};
  const double alone = service.step.total();
  // The others' prompts that start in each step.
  const double starts = (batch - 1) / (decode_steps_ + prompt_steps_);
  if (starts * prompt_ > 0) {
    // Attention groups keep in step, so a prompt in any of them holds up all.
    const double own_share = std::min(-std::expm1(-starts) * prompt_steps_, 1.0);
    const double groups = work_.attention_groups;
    const double share = groups == 1 ? own_share : 1 - std::pow(1 - own_share, groups);
    const StepTime mixed = steps_.Time({.decodes = mixes_ ? batch : 0,
                                        .decode_context = decode_context_,
                                        .prompt_tokens = starts * prompt_ / own_share,
                                        .prompt_context = prompt_context_,
                                        .prompt_groups = own_share / share});
    for (size_t i = 0; i < mixed.parts.size(); ++i)
      service.step.parts[i] += share * (mixed.parts[i] - (mixes_ ? service.step.parts[i] : 0));
  }
  const double step = service.step.total();
  service.per_token = step / steps_.tokens_per_step();
  service.prompt = PromptSeconds(prompt_, prompt_context_, batch - 1, starts * prompt_);
  service.busy_share = std::max(1 - alone / step, 0.0);
  return service;
}

Service SteadyLoad::InStep(double users, double requests) const {
  const double batch = users / std::min(steps_.lanes(), users);
  Service service = {.running = users,
                     .prompt = PromptSeconds(prompt_, prompt_context_, 0, 0),
                     .step = steps_.Time({.decodes = batch, .decode_context = decode_context_})};
  const double others = std::max(batch * ReadingSeconds(batch) - service.prompt, 0.0);
  // The share of the others' prompts that comes before a request's first token, and not after it.
  const double steps = batch * prompt_ / chunk_;
  const double later_waves = mixes_ ? std::min(kStepsAhead / steps, 0.5) : 0.5;
  const double ahead =
      std::lerp(later_waves, 0.5, std::min(users / requests, 1.0)) + 0.25 / std::max(steps, 1.0);
  service.behind = ahead * others;
  service.step[SpeedBinding::kCompute] += (1 - ahead) * others / std::max(decode_steps_, 1.0);
  service.per_token = service.step.total() / steps_.tokens_per_step();
  return service;
}

// `company` is the chance that another request is running.
void SteadyLoad::AddWaits(double company, Service& service) const {
  // A request misses the step under way, and the one that is already scheduled.
  service.wait = (work_.schedules_ahead ? 1.5 : 0.5) * company * service.step.total();
  // It finds a prompt half read, and is likelier to find a long one.
  double found = service.prompt;
  if (const double longer = 1 + traffic_.input.spread(); longer > 1.001 && prompt_ > 0) {
    const double context =
        std::min(prompt_context_ * longer, static_cast<double>(traffic_.input.longest()) / 2);
    found = PromptSeconds(traffic_.input.mean() * longer - prefix_, context,
                          (service.running - 1) / steps_.lanes(), 0);
    service.prompt_spread = std::max(found / service.prompt - 1, 0.0);
  }
  service.behind = service.busy_share * found / 2;
}

Service SteadyLoad::ForUsers(double users, std::optional<double> requests) const {
  const double all = requests.value_or(std::numeric_limits<double>::infinity());
  users = std::max(std::min(users, all), 1.0);
  const bool queue = users > most_running_;
  const bool in_step = traffic_.arrivals == Arrivals::kTogether && !queue && prompt_ > 0;
  Service service = in_step ? InStep(users, all) : full_;
  if (!in_step) {
    if (!queue) service = Staggered(users);
    AddWaits(std::min(service.running - 1, 1.0), service);
    // A run that starts empty reads all the first prompts at once.
    const double burst = (service.running - 1) / steps_.lanes() * reading_;
    service.behind += service.running / all * burst / 2;
  }
  service.wait += front_end_;
  const double cycle = service.first_token() + (output_ - 1) * service.per_token;
  service.rate = std::min(users / cycle, queue ? full_.rate : users / Holding(service));
  // By Little's law. In a run of few requests, the queue is short at its start and its end.
  const double settled = std::max(1 - (users + service.running - 1) / 2 / all, 0.0);
  service.queued = std::max(users / service.rate - cycle, 0.0) * settled;
  return service;
}

Service SteadyLoad::ForRate(double rate) const {
  if (rate >= full_.rate) {
    Service overrun = full_;
    overrun.queued = std::numeric_limits<double>::infinity();
    return overrun;
  }
  // By Little's law, a request runs beside rate x its own time others. That time is nearly linear
  // in their number, so secants find it in a few steps.
  constexpr int kMostSteps = 8;
  double few = 0;
  double many = most_running_;
  Service service = Staggered(1);
  double few_excess = rate * Holding(service);
  double many_excess = rate * Holding(full_) - many;
  for (int i = 0; i < kMostSteps; ++i) {
    const double others = std::lerp(few, many, few_excess / (few_excess - many_excess));
    service = Staggered(std::min(others + 1, most_running_));
    const double excess = rate * Holding(service) - others;
    if (std::abs(excess) < 0.002 * (others + 1)) break;
    // Halving the other end's excess keeps it from sticking.
    (excess > 0 ? many_excess : few_excess) /= i > 0 ? 2 : 1;
    (excess > 0 ? few : many) = others;
    (excess > 0 ? few_excess : many_excess) = excess;
  }
  service.rate = rate;

  // Prompts are read in turn: Pollaczek and Khinchine's queue.
  const double load = rate / full_.rate;
  const double reading = rate * reading_ / steps_.lanes();
  service.busy_share = std::min(std::max(service.busy_share, reading), load);
  AddWaits(-std::expm1(1 - service.running), service);
  service.wait += front_end_;
  service.behind /= 1 - service.busy_share;
  if (traffic_.phase == Phase::kPrefill) service.wait += traffic_.input.mean() * work_.handover;
  // So is room to run: Sakasegawa's, for many servers. A full budget of tokens is the queue above.
  if (room_binding_ != SpeedBinding::kCompute) {
    service.full_share = std::pow(load, std::sqrt(2 * (most_running_ + 1)) - 1);
    service.queued =
        service.full_share / (full_.rate * (1 - load)) * (1 + traffic_.output.spread()) / 2;
  }
  service.saturated = service.queued > service.prompt + service.wait + service.behind;
  return service;
}

double SteadyLoad::Percentile(const Service& service, Latency latency, double share) const {
  const double others = std::max(service.running - 1, 1e-3);
  if (latency == Latency::kPerToken) {
    // What the others add to a token's time varies with their prompts and, at a rate, their number.
    const double alone = steps_.Time({.decodes = 1, .decode_context = decode_context_}).total() /
                         steps_.tokens_per_step();
    const double added = std::max(service.per_token - alone, 1e-12);
    const double prompts = std::min(service.busy_share * service.per_token / added, 1.0);
    double variance = prompts * prompts * service.prompt_spread / others;
    if (traffic_.rate && !service.saturated) {
      // A crowd slows its members, who then stay to meet more.
      constexpr double kProbe = 0.1;
      const double slope =
          (Staggered(service.running + kProbe * others).per_token - service.per_token) / kProbe;
      const double feedback = 1 - std::min(slope / service.per_token, 0.9);
      variance = (variance + std::pow(slope / added, 2) / others) / (feedback * feedback);
    }
    return alone + added * GammaPercentile(variance, share);
  }
  if (std::isinf(service.queued)) return service.queued;
  const double tokens =
      std::max(static_cast<double>(traffic_.input.Quantile(share)) - prefix_, 1.0);
  const double own = PromptSeconds(tokens, prefix_ + tokens / 2, others / steps_.lanes(), 0);
  // What is left of a log-normal prompt has this variance, and several in a row are exponential.
  const double rest =
      std::lerp(4 * (1 + service.prompt_spread) / 3 - 1, 1, traffic_.rate ? service.busy_share : 0);
  // Users in step wait for anything from none of a wave to all of it.
  const double behind = traffic_.arrivals == Arrivals::kTogether && !service.saturated
                            ? 2 * share * service.behind
                            : WaitPercentile(service.behind, service.busy_share, rest, share);
  const double queued =
      traffic_.rate ? WaitPercentile(service.queued, service.full_share, 1, share) : service.queued;
  // The three are independent, so those that exceed their means add as deviations do.
  double sum = service.first_token();
  double squares = 0;
  for (const double excess :
       {own - service.prompt, behind - service.behind, queued - service.queued}) {
    sum += std::min(excess, 0.0);
    squares += excess > 0 ? excess * excess : 0;
  }
  return sum + std::sqrt(squares);
}

SpeedBinding SteadyLoad::BindingOf(const Service& service) const {
  if (service.saturated && room_binding_ != SpeedBinding::kCompute) return room_binding_;
  const auto& parts = service.step.parts;
  return static_cast<SpeedBinding>(std::ranges::max_element(parts) - parts.begin());
}

}  // namespace blockfit
