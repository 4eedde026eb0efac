#ifndef BLOCKFIT_QUANT_BASE_ERRORS_H_
#define BLOCKFIT_QUANT_BASE_ERRORS_H_

#include <string_view>

#include "absl/status/status.h"
#include "fmt/base.h"

namespace blockfit {

absl::Status MakeError(absl::StatusCode code, fmt::string_view format, fmt::format_args args);

// A status with a formatted message.
template <typename... Args>
absl::Status Error(absl::StatusCode code, fmt::format_string<Args...> format, Args&&... args) {
  return MakeError(code, format.get(), fmt::make_format_args(args...));
}

// The commonest error: the user's input is at fault.
template <typename... Args>
absl::Status BadInput(fmt::format_string<Args...> format, Args&&... args) {
  return MakeError(absl::StatusCode::kInvalidArgument, format.get(),
                   fmt::make_format_args(args...));
}

// `status` with "CONTEXT: " before its message. An OK status stays OK.
absl::Status WithContext(std::string_view context, const absl::Status& status);

// Whether a device, the network or the disk is at fault, rather than the input.
bool IsEnvironmentFailure(const absl::Status& status);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_BASE_ERRORS_H_
