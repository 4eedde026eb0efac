#include "quant/tensor/tensor.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/layout/dtype.h"
#include "quant/tensor/huge_pages.h"

namespace blockfit {
namespace {

constexpr int64_t kCacheLine = 64;

}  // namespace

absl::StatusOr<int64_t> ElementCount(std::span<const int64_t> shape) {
  // Zeros are left out, so that no part of the shape can overflow either.
  int64_t product = 1;
  bool empty = false;
  for (int64_t dimension : shape) {
    if (dimension < 0 || dimension > kMaxLayoutElements / product) {
      return BadInput("the shape [{}] is {}", Abbreviate(absl::StrJoin(shape, ", ")),
                      dimension < 0 ? "negative" : "too large");
    }
    product *= std::max<int64_t>(dimension, 1);
    empty |= dimension == 0;
  }
  return empty ? 0 : product;
}

int64_t RowCount(std::span<const int64_t> shape) {
  int64_t rows = 1;
  for (size_t i = 0; i + 1 < shape.size(); ++i) rows *= shape[i];
  return rows;
}

absl::StatusOr<Tensor> Tensor::Allocate(Dtype dtype, Shape shape) {
  Tensor tensor;
  ASSIGN_OR_RETURN(tensor.elements_, ElementCount(shape));
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);

  const int64_t bytes = tensor.bytes();
  const int64_t alignment = bytes >= 2 * kHugePage ? kHugePage : kCacheLine;
  void* data = nullptr;
  if (posix_memalign(&data, alignment, std::max<int64_t>(bytes, 1)) != 0) {
    return Error(absl::StatusCode::kResourceExhausted, "cannot allocate a tensor of {} bytes",
                 bytes);
  }
  PreferHugePages(data, bytes);
  tensor.data_.reset(data);
  return tensor;
}

void Tensor::Free::operator()(void* data) const { std::free(data); }

}  // namespace blockfit
