// Turns a failed status into the package's exceptions, for every extension.

#ifndef BLOCKFIT_TOOLS_PYTHON_RAISE_H_
#define BLOCKFIT_TOOLS_PYTHON_RAISE_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace blockfit {

// Raises blockfit.InputError or blockfit.ResourceError, as the command line
// exits with 2 or 3. May be called with the GIL released.
void RaiseIfError(const absl::Status& status);

template <typename T>
T ValueOrRaise(absl::StatusOr<T> result) {
  RaiseIfError(result.status());
  return *std::move(result);
}

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_PYTHON_RAISE_H_
