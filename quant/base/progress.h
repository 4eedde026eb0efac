#ifndef BLOCKFIT_QUANT_BASE_PROGRESS_H_
#define BLOCKFIT_QUANT_BASE_PROGRESS_H_

#include <cstdint>
#include <functional>
#include <string_view>

namespace blockfit {

// Told, on the calling thread, that `done` of `total` units of long work are finished and what is
// being worked on. May be empty.
using Progress = std::function<void(std::string_view label, int64_t done, int64_t total)>;

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_BASE_PROGRESS_H_
