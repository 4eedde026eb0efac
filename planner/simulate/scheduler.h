// One engine's scheduler, by vLLM's rules: running requests go first, a waiting one joins when its
// whole prompt has room, and the newest is preempted when pages run out.

#ifndef BLOCKFIT_PLANNER_SIMULATE_SCHEDULER_H_
#define BLOCKFIT_PLANNER_SIMULATE_SCHEDULER_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "planner/plan/result.h"
#include "planner/simulate/page_pool.h"
#include "planner/simulate/tallies.h"
#include "planner/speed/step.h"
#include "planner/speed/work.h"
#include "planner/workload/trace.h"

namespace blockfit {

// Requests are offered one by one, and it runs only as far as it can without knowing the next. So
// however long the real queue would grow, it holds no more than one step could admit.
class Scheduler {
 public:
  // Keeps references to all three. `plan` has its `work`.
  Scheduler(const PlanResult& plan, const StepModel& steps, Simulation& result);

  // From now on, requests come from so many users, who start `gap` seconds apart. Each sends the
  // next when its last is answered, whatever the request's own arrival.
  void SetUsers(int64_t users, double gap);
  // Arrivals must not fall, and the request must fit the empty pool.
  void Offer(TracedRequest request);
  void Drain();

 private:
  struct Record {
    TracedRequest request;
    Holding holding;
    double first_token = -1;
    double end = 0;
  };

  // What every step reads of a request. Counts are of tokens.
  struct Job {
    int64_t computed = 0;   // In this step or an earlier one.
    int64_t known = 0;      // The prompt, and the answer that those steps give.
    int64_t total = 0;      // At which it is done.
    int64_t covered = 0;    // By its pages.
    int64_t in_flight = 0;  // In the last step, if that is still under way.
    bool decoding = false;
    std::unique_ptr<Record> record;

    bool done() const { return known == total; }
  };

  // The step that is being scheduled.
  struct Filling {
    int64_t budget = 0;
    int64_t gain = 0;  // The tokens that a decoding request gets.
    int64_t decodes = 0;
    int64_t decode_positions = 0;
    int64_t prompt_tokens = 0;
    double prompt_positions = 0;
    int64_t preemptions = 0;
  };

  double NextUser();
  // Takes one step, or several that only decode and that start before `until`.
  void Advance(double until);
  int64_t StepsToCoast(double until) const;
  void Coast(int64_t steps);
  void Step();
  void ScheduleRunning(bool decodes, bool prompts, Filling& step);
  void ScheduleWaiting(Filling& step);
  bool Cover(Job& job, int64_t end);
  void Take(Job& job, int64_t tokens, Filling& step);
  void Preempt();
  void Release(Job& job);
  void Finish(const Job& job);
  int64_t Gain(int64_t steps);
  double Seconds(const Filling& step) const;
  void Elapse(int64_t steps, double seconds, int64_t preemptions);

  const PlanResult& plan_;
  const ReplicaWork& work_;
  const StepModel& steps_;
  Simulation& result_;
  PagePool pool_;
  int64_t slots_;

  std::vector<Job> running_;
  std::deque<Job> waiting_;
  std::vector<Record*> answered_;  // Those that this step gives their first token,
  std::vector<Record*> ending_;    // and their last.
  int64_t done_ = 0;               // Running requests whose last step is still under way.

  double now_ = 0;
  double seen_ = 0;  // The next step is scheduled at this time, so later arrivals miss it.
  double last_step_ = 0;
  double gained_ = 0;     // The part of a token that speculation has earned.
  bool steady_ = false;   // The last step only decoded, and nothing came or went.
  bool blocked_ = false;  // It had no room for the first waiting request.

  int64_t users_ = 0;
  int64_t started_ = 0;
  double gap_ = 0;
  std::deque<double> idle_since_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SIMULATE_SCHEDULER_H_
