#include "tools/server/metrics.h"

#include <chrono>
#include <string>
#include <string_view>

#include "prometheus/text_serializer.h"

namespace blockfit {

Metrics::Metrics()
    : requests_(prometheus::BuildCounter()
                    .Name("blockfit_requests_total")
                    .Help("Responses, by route and status")
                    .Register(registry_)),
      durations_(prometheus::BuildHistogram()
                     .Name("blockfit_request_duration_seconds")
                     .Help("From a request's last byte until its response is ready")
                     .Register(registry_)),
      connections_(prometheus::BuildGauge()
                       .Name("blockfit_connections")
                       .Help("Open connections")
                       .Register(registry_)
                       .Add({})),
      model_loads_(prometheus::BuildCounter()
                       .Name("blockfit_model_loads_total")
                       .Help("Models asked for that were not in the cache")
                       .Register(registry_)
                       .Add({})),
      cached_models_(prometheus::BuildGauge()
                         .Name("blockfit_cached_models")
                         .Help("Models in the cache")
                         .Register(registry_)
                         .Add({})) {}

void Metrics::CountResponse(std::string_view route, int status,
                            std::chrono::duration<double> elapsed) {
  static const prometheus::Histogram::BucketBoundaries kSeconds = {25e-6, 1e-4, 25e-5, 1e-3, 25e-4,
                                                                   0.01,  0.1,  1,     10};
  prometheus::Labels labels = {{"route", std::string(route)}};
  durations_.Add(labels, kSeconds).Observe(elapsed.count());
  labels.emplace("status", std::to_string(status));
  requests_.Add(labels).Increment();
}

std::string Metrics::Text() const {
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

}  // namespace blockfit
