#ifndef BLOCKFIT_QUANT_BASE_STATUS_MACROS_H_
#define BLOCKFIT_QUANT_BASE_STATUS_MACROS_H_

#include <utility>  // IWYU pragma: keep

#include "absl/status/status.h"  // IWYU pragma: keep

// For source files only: the short names would leak from a public header.

// Returns from the enclosing function if `expression`, an absl::Status, is an error.
#define RETURN_IF_ERROR(expression) \
  if (absl::Status blockfit_status = (expression); !blockfit_status.ok()) return blockfit_status

// Assigns the value of `expression`, an absl::StatusOr, to `target`, or returns its error.
// `target` may be a declaration.
#define ASSIGN_OR_RETURN(target, ...) \
  BLOCKFIT_ASSIGN_OR_RETURN(BLOCKFIT_JOIN(blockfit_result_, __LINE__), target, __VA_ARGS__)

#define BLOCKFIT_ASSIGN_OR_RETURN(result, target, ...) \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)

#define BLOCKFIT_JOIN(a, b) BLOCKFIT_JOIN_EXPANDED(a, b)
#define BLOCKFIT_JOIN_EXPANDED(a, b) a##b

#endif  // BLOCKFIT_QUANT_BASE_STATUS_MACROS_H_
