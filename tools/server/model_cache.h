#ifndef BLOCKFIT_TOOLS_SERVER_MODEL_CACHE_H_
#define BLOCKFIT_TOOLS_SERVER_MODEL_CACHE_H_

#include <chrono>
#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "planner/model/model.h"
#include "quant/base/units.h"

namespace blockfit {

struct ModelCacheLimits {
  int64_t models = 256;
  int64_t bytes = 64 * kMiB;  // An estimate, from the sizes of the configs and headers.
  // A Hub branch moves, and replicas that fetched it at different times must agree again.
  std::chrono::seconds age = std::chrono::minutes(10);
};

// The most recently used models. Thread-safe.
class ModelCache {
 public:
  explicit ModelCache(const ModelCacheLimits& limits) : limits_(limits) {}

  std::optional<Model> Find(std::string_view key);
  void Insert(std::string key, Model model);
  int64_t size() const;

 private:
  struct Entry {
    std::string key;
    Model model;
    int64_t bytes;
    std::chrono::steady_clock::time_point expiry;
  };

  void Erase(std::list<Entry>::iterator entry);

  const ModelCacheLimits limits_;
  mutable std::mutex mutex_;  // Guards all below.
  std::list<Entry> entries_;  // The most recently used first.
  absl::flat_hash_map<std::string_view, std::list<Entry>::iterator> by_key_;
  int64_t bytes_ = 0;
};

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_SERVER_MODEL_CACHE_H_
