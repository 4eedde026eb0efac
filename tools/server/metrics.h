#ifndef BLOCKFIT_TOOLS_SERVER_METRICS_H_
#define BLOCKFIT_TOOLS_SERVER_METRICS_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "prometheus/counter.h"
#include "prometheus/family.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"

namespace blockfit {

// What /metrics reports. Thread-safe.
class Metrics {
 public:
  Metrics();

  // `route` is one of the service's own names, never a client's text: each makes a time series.
  void CountResponse(std::string_view route, int status, std::chrono::duration<double> elapsed);
  void CountConnections(int change) { connections_.Increment(change); }
  void CountModelLoad() { model_loads_.Increment(); }
  void SetCachedModels(int64_t count) { cached_models_.Set(static_cast<double>(count)); }

  // In Prometheus' text format.
  std::string Text() const;

 private:
  prometheus::Registry registry_;
  prometheus::Family<prometheus::Counter>& requests_;
  prometheus::Family<prometheus::Histogram>& durations_;
  prometheus::Gauge& connections_;
  prometheus::Counter& model_loads_;
  prometheus::Gauge& cached_models_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_SERVER_METRICS_H_
