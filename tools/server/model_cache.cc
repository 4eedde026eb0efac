#include "tools/server/model_cache.h"

#include <chrono>
#include <cstdint>
#include <iterator>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "planner/model/model.h"
#include "quant/base/units.h"
#include "quant/file/checkpoint.h"

namespace blockfit {
namespace {

int64_t EstimateBytes(std::string_view key, const Model& model) {
  constexpr int64_t kCopiesOfConfig = 4;  // The text, and what is parsed from it.
  constexpr int64_t kBytesPerBlock = kKiB;
  constexpr int64_t kBytesPerStoredTensor = 256;
  int64_t bytes = std::ssize(key);
  if (model.config()) bytes += kCopiesOfConfig * std::ssize(model.config()->text);
  if (model.checkpoint()) bytes += kBytesPerStoredTensor * std::ssize(model.checkpoint()->tensors);
  if (const auto inventory = model.inventory(); inventory.ok()) {
    bytes += kBytesPerBlock * (*inventory)->num_blocks();
  }
  return bytes;
}

}  // namespace

std::optional<Model> ModelCache::Find(std::string_view key) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return std::nullopt;
  if (found->second->expiry <= std::chrono::steady_clock::now()) {
    Erase(found->second);
    return std::nullopt;
  }
  entries_.splice(entries_.begin(), entries_, found->second);
  return entries_.front().model;
}

void ModelCache::Insert(std::string key, Model model) {
  const int64_t bytes = EstimateBytes(key, model);
  if (bytes > limits_.bytes) return;  // It would evict all others, and then itself.
  const std::scoped_lock lock(mutex_);
  if (by_key_.contains(key)) return;
  entries_.push_front(
      {std::move(key), std::move(model), bytes, std::chrono::steady_clock::now() + limits_.age});
  bytes_ += bytes;
  by_key_.emplace(entries_.front().key, entries_.begin());
  while (bytes_ > limits_.bytes || std::ssize(entries_) > limits_.models) {
    Erase(std::prev(entries_.end()));
  }
}

int64_t ModelCache::size() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(entries_);
}

void ModelCache::Erase(std::list<Entry>::iterator entry) {
  bytes_ -= entry->bytes;
  by_key_.erase(entry->key);
  entries_.erase(entry);
}

}  // namespace blockfit
