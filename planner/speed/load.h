// What one scheduler's users see under a steady load, in closed form. planner/simulate replays the
// same step by step.

#ifndef BLOCKFIT_PLANNER_SPEED_LOAD_H_
#define BLOCKFIT_PLANNER_SPEED_LOAD_H_

#include <optional>

#include "planner/budget/request.h"
#include "planner/budget/result.h"
#include "planner/speed/constants.h"
#include "planner/speed/step.h"
#include "planner/speed/work.h"
#include "planner/workload/traffic.h"

namespace blockfit {

// Means, in seconds.
struct Service {
  double running = 0;
  double rate = 0;  // Requests a second.
  double per_token = 0;
  // The parts of the time to the first token.
  double prompt = 0;  // The request's own.
  double wait = 0;    // For the front end, and for the steps that are under way.
  double behind = 0;  // For others' prompts.
  double queued = 0;  // For room to run.

  double busy_share = 0;     // The chance of waiting for a prompt,
  double full_share = 0;     // and for room.
  double prompt_spread = 0;  // The variance of a prompt's time, over the square of its mean.
  StepTime step;             // The mean step.
  bool saturated = false;

  double first_token() const { return prompt + wait + behind + queued; }
};

class SteadyLoad {
 public:
  // Keeps references to all of its arguments. `plan` has its `work`. An `endless_cache` bounds what
  // more room could give.
  SteadyLoad(const PlanResult& plan, const PlanRequest& request, const Traffic& traffic,
             const SpeedConstants& constants, bool endless_cache);

  // Each of `users` sends a request as soon as its last is answered.
  Service ForUsers(double users, std::optional<double> requests) const;
  // Requests arrive at random. Past the most that it serves, `queued` is infinite.
  Service ForRate(double rate) const;
  // The time that this share of requests stays within.
  double Percentile(const Service& service, Latency latency, double share) const;

  double most_rate() const { return full_.rate; }
  double output_tokens() const { return output_; }
  SpeedBinding BindingOf(const Service& service) const;

 private:
  double RoomInCache(const CacheLayout& cache) const;
  double PromptSeconds(double tokens, double context, double decodes, double other_tokens) const;
  void AddWaits(double company, Service& service) const;
  double ReadingSeconds(double prompts) const;
  double Holding(const Service& service) const;
  Service Staggered(double running) const;
  Service InStep(double users, double requests) const;

  const ReplicaWork& work_;
  const Traffic& traffic_;
  StepModel steps_;
  double front_end_;
  double chunk_;   // The most tokens in a step.
  double prefix_;  // Tokens of each prompt that the cache already has.
  double prompt_;  // The mean of those that are left.
  double output_;
  double decode_steps_;  // Of the mean request.
  double prompt_steps_;
  double decode_context_;
  double prompt_context_;
  bool mixes_;
  double most_running_;
  SpeedBinding room_binding_ = SpeedBinding::kSequences;  // What sets `most_running_`.
  double reading_ = 0;  // The time that one prompt takes of full steps.
  Service full_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEED_LOAD_H_
