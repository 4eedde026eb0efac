#include "planner/simulate/scheduler.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "planner/plan/result.h"
#include "planner/simulate/tallies.h"
#include "planner/speed/step.h"
#include "planner/workload/trace.h"

namespace blockfit {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

}  // namespace

Scheduler::Scheduler(const PlanResult& plan, const StepModel& steps, Simulation& result)
    : plan_(plan),
      work_(*plan.work),
      steps_(steps),
      result_(result),
      pool_(plan.cache, work_.caches_prefixes),
      slots_(std::max<int64_t>(plan.cache.max_requests, 1)) {}

void Scheduler::SetUsers(int64_t users, double gap) {
  users_ = users;
  gap_ = gap;
}

// When the next request is sent: by a user who has been answered, or by one who now starts.
double Scheduler::NextUser() {
  const double start = started_ < users_ ? static_cast<double>(started_) * gap_ : kNever;
  while (idle_since_.empty() && now_ < start && !(running_.empty() && waiting_.empty()))
    Advance(start);
  if (idle_since_.empty() || start <= idle_since_.front()) {
    ++started_;
    return start;
  }
  const double since = idle_since_.front();
  idle_since_.pop_front();
  return since;
}

void Scheduler::Offer(TracedRequest request) {
  if (users_ > 0) request.arrival = NextUser();
  const double arrival = request.arrival;
  waiting_.push_back({.known = request.input_tokens,
                      .total = request.input_tokens + request.output_tokens,
                      .record = std::make_unique<Record>(Record{std::move(request)})});
  while (std::ssize(waiting_) > slots_ || (users_ == 0 && arrival > seen_)) Advance(kNever);
}

void Scheduler::Drain() {
  while (!running_.empty() || !waiting_.empty()) Advance(kNever);
}

void Scheduler::Advance(double until) {
  if (running_.empty() && waiting_.front().record->request.arrival > seen_) {
    seen_ = now_ = std::max(now_, waiting_.front().record->request.arrival);
  } else if (const int64_t steps = StepsToCoast(until); steps > 1) {
    Coast(steps);
  } else {
    Step();
  }
}

int64_t Scheduler::StepsToCoast(double until) const {
  if (!steady_) return 0;
  if (!waiting_.empty() && std::ssize(running_) < slots_) {
    // Windows give pages back, which may make room.
    if (blocked_ && pool_.has_windows()) return 0;
    if (!blocked_) until = std::min(until, waiting_.front().record->request.arrival);
  }
  const double in_time = (until - now_) / last_step_ + 1;
  if (in_time < 2) return 0;
  int64_t tokens = pool_.SureGrowth(std::ssize(running_));
  for (const Job& job : running_) tokens = std::min(tokens, job.total - job.known - 1);
  return static_cast<int64_t>(
      std::min(in_time, static_cast<double>(tokens) / steps_.tokens_per_step()));
}

void Scheduler::Coast(int64_t steps) {
  const int64_t tokens = Gain(steps);
  Filling step = {.decodes = std::ssize(running_)};
  for (Job& job : running_) {
    step.decode_positions += job.computed + tokens / 2;
    job.computed += tokens - 1;
    job.known += tokens;
    if (job.computed >= job.covered) Cover(job, job.computed + 1);
    ++job.computed;
  }
  Elapse(steps, Seconds(step), 0);
}

void Scheduler::Step() {
  const double budget = static_cast<double>(plan_.settings.max_batched_tokens) * steps_.lanes();
  Filling step = {.budget = static_cast<int64_t>(budget), .gain = Gain(1)};
  ScheduleRunning(work_.mixes_prefill, /*prompts=*/true, step);
  ScheduleWaiting(step);
  if (!work_.mixes_prefill && step.prompt_tokens == 0)
    ScheduleRunning(/*decodes=*/true, /*prompts=*/false, step);

  const bool idle = step.decodes + step.prompt_tokens == 0;
  Elapse(idle ? 0 : 1, idle ? 0 : Seconds(step), step.preemptions);
  for (Record* const record : answered_) record->first_token = now_;
  for (Record* const record : ending_) record->end = now_;
  steady_ = !idle && step.prompt_tokens + step.preemptions + done_ == 0 && ending_.empty() &&
            step.decodes == std::ssize(running_);

  // An engine that schedules ahead learns of an end only after the next step is scheduled.
  if (done_ > 0 || (!work_.schedules_ahead && !ending_.empty())) {
    std::erase_if(running_, [this](Job& job) {
      if (!job.done() || (work_.schedules_ahead && job.in_flight > 0)) return false;
      Release(job);
      Finish(job);
      return true;
    });
  }
  done_ = work_.schedules_ahead ? std::ssize(ending_) : 0;
  answered_.clear();
  ending_.clear();
}

void Scheduler::ScheduleRunning(bool decodes, bool prompts, Filling& step) {
  for (size_t i = 0; i < running_.size(); ++i) {
    Job& job = running_[i];
    if (!(job.decoding ? decodes : prompts) && !job.done()) continue;
    if (job.done() || step.budget <= 0) {
      if (prompts) job.in_flight = 0;
      continue;
    }
    const int64_t tokens = job.decoding ? std::min(step.gain, job.total - job.known)
                                        : std::min(step.budget, job.known - job.computed);
    while (job.computed + tokens > job.covered && !Cover(job, job.computed + tokens)) {
      ++step.preemptions;
      Preempt();
      if (i == running_.size()) return;
    }
    Take(job, tokens, step);
  }
}

void Scheduler::ScheduleWaiting(Filling& step) {
  blocked_ = false;
  while (step.preemptions == 0 && step.budget > 0 && std::ssize(running_) < slots_ &&
         !waiting_.empty() && waiting_.front().record->request.arrival <= seen_) {
    Job& job = waiting_.front();
    Record& record = *job.record;
    const int64_t found = pool_.Admit(record.request, job.known, record.holding);
    blocked_ = found < 0;
    if (blocked_) return;
    // One that was preempted has had its `covered` set, and is not counted again.
    if (job.covered == 0) result_.cached_tokens += found;
    job.computed = found;
    const int64_t tokens = std::min(step.budget, job.known - found);
    Cover(job, found + tokens);
    Take(job, tokens, step);
    running_.push_back(std::move(job));
    waiting_.pop_front();
  }
}

bool Scheduler::Cover(Job& job, int64_t end) {
  if (!pool_.Resize(pool_.PagesAt(job.computed - job.in_flight, end), job.record->holding))
    return false;
  job.covered = pool_.CoveredUntil(end);
  return true;
}

void Scheduler::Take(Job& job, int64_t tokens, Filling& step) {
  job.computed += tokens;
  job.in_flight = work_.schedules_ahead ? tokens : 0;
  if (job.decoding) {
    step.budget -= 1 + static_cast<int64_t>(work_.proposed_tokens);
    ++step.decodes;
    step.decode_positions += job.computed;
    job.known += tokens;
  } else {
    step.budget -= tokens;
    step.prompt_tokens += tokens;
    step.prompt_positions +=
        static_cast<double>(tokens) * static_cast<double>(2 * job.computed - tokens) / 2;
    pool_.Publish(job.record->request, job.computed, job.record->holding);
    if (job.computed < job.known) return;
    job.decoding = true;
    ++job.known;
    if (job.record->first_token < 0) answered_.push_back(job.record.get());
  }
  if (job.done()) ending_.push_back(job.record.get());
}

void Scheduler::Preempt() {
  Job job = std::move(running_.back());
  running_.pop_back();
  Release(job);
  if (job.done()) {
    Finish(job);
    return;
  }
  job.computed = job.in_flight = 0;
  job.decoding = false;
  waiting_.push_front(std::move(job));
}

// A token that was scheduled before it was sampled has no hash yet, so its page is not kept.
void Scheduler::Release(Job& job) {
  const bool unsampled = job.decoding && job.computed > job.record->request.input_tokens;
  pool_.Release(job.record->request, job.computed - (unsampled && work_.schedules_ahead ? 1 : 0),
                job.record->holding);
}

void Scheduler::Finish(const Job& job) {
  const auto& [request, holding, first_token, end] = *job.record;
  ++result_.requests;
  result_.input_tokens += request.input_tokens;
  result_.output_tokens += request.output_tokens;
  result_.seconds = std::max(result_.seconds, end);
  result_.first_token.Add(first_token - request.arrival + steps_.front_end());
  result_.whole_request.Add(end - request.arrival + steps_.front_end());
  if (request.output_tokens > 1)
    result_.per_token.Add((end - first_token) / static_cast<double>(request.output_tokens - 1));
  if (users_ > 0) idle_since_.push_back(end);
}

int64_t Scheduler::Gain(int64_t steps) {
  double whole = 0;
  gained_ = std::modf(gained_ + static_cast<double>(steps) * steps_.tokens_per_step(), &whole);
  return static_cast<int64_t>(whole);
}

// A pipeline has the step under way as several batches.
double Scheduler::Seconds(const Filling& step) const {
  const auto decodes = static_cast<double>(step.decodes);
  const auto prompts = static_cast<double>(step.prompt_tokens);
  const double chunks = prompts / static_cast<double>(plan_.settings.max_batched_tokens);
  const double lanes = std::clamp(decodes + chunks, 1.0, steps_.lanes());
  return steps_
      .Time({.decodes = decodes / lanes,
             .decode_context = static_cast<double>(step.decode_positions) / std::max(decodes, 1.0),
             .prompt_tokens = prompts / lanes,
             .prompt_context = step.prompt_positions / std::max(prompts, 1.0)})
      .total();
}

void Scheduler::Elapse(int64_t steps, double seconds, int64_t preemptions) {
  const double end = now_ + static_cast<double>(steps) * seconds;
  result_.timeline.Add(now_, end, {pool_.used(), std::ssize(running_), preemptions});
  result_.steps += steps;
  last_step_ = seconds;
  const double last_start = now_ + static_cast<double>(steps - 1) * seconds;
  seen_ = work_.schedules_ahead ? last_start : end;
  now_ = end;
}

}  // namespace blockfit
