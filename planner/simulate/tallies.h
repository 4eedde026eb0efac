// What a simulation counts, in memory that does not grow with the requests.

#ifndef BLOCKFIT_PLANNER_SIMULATE_TALLIES_H_
#define BLOCKFIT_PLANNER_SIMULATE_TALLIES_H_

#include <cstdint>
#include <vector>

namespace blockfit {

// Times in seconds, in bins that are 1% wide.
class TimeTally {
 public:
  void Add(double seconds);

  // Each is 0 if nothing was added.
  double mean() const { return count_ > 0 ? sum_ / static_cast<double>(count_) : 0; }
  double most() const { return most_; }
  double Percentile(double share) const;

 private:
  std::vector<int64_t> bins_;
  int64_t count_ = 0;
  double sum_ = 0;
  double most_ = 0;
};

// The peaks of any one scheduler, in equal spans of time. Spans merge as the run grows.
class Timeline {
 public:
  struct Span {
    int64_t pages = 0;
    int64_t running = 0;
    int64_t preemptions = 0;  // Of all schedulers.
  };

  void Add(double from, double to, const Span& load);

  double span_seconds() const { return span_seconds_; }
  const std::vector<Span>& spans() const { return spans_; }
  // The same over the whole run.
  Span Whole() const;

 private:
  double span_seconds_ = 1.0 / 64;
  std::vector<Span> spans_;
};

struct Simulation {
  int64_t requests = 0;  // That were answered.
  int64_t rejected = 0;  // Longer than the context, or than the whole cache.
  int64_t steps = 0;
  int64_t input_tokens = 0;
  int64_t cached_tokens = 0;  // Of those, the ones that the prefix cache already had.
  int64_t output_tokens = 0;
  int64_t pages = 0;  // Of each scheduler.
  double seconds = 0;
  TimeTally first_token;
  TimeTally per_token;  // Each request's mean, after its first token.
  TimeTally whole_request;
  Timeline timeline;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SIMULATE_TALLIES_H_
