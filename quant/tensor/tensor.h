// Dense, row-major tensors in host memory.

#ifndef BLOCKFIT_QUANT_TENSOR_TENSOR_H_
#define BLOCKFIT_QUANT_TENSOR_TENSOR_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "quant/cpu/buffers.h"
#include "quant/layout/dtype.h"

namespace blockfit {

using Shape = std::vector<int64_t>;

// The product of the dimensions: 1 for a scalar. InvalidArgument if one is
// negative, or if those that are not zero multiply beyond kMaxLayoutElements.
absl::StatusOr<int64_t> ElementCount(std::span<const int64_t> shape);

// The product of all dimensions but the last, of a shape that ElementCount accepts.
int64_t RowCount(std::span<const int64_t> shape);

// Someone else's values, which must outlive the view.
struct TensorView {
  ConstValues values;  // Their count is the ElementCount of `shape`.
  std::span<const int64_t> shape;

  std::span<const uint8_t> bytes() const {
    return {static_cast<const uint8_t*>(values.data),
            static_cast<size_t>(DtypeBytes(values.dtype, values.count))};
  }
};

// Owns its values, which are aligned to a cache line. Move-only.
class Tensor {
 public:
  // The values are uninitialized. Too little memory is ResourceExhausted.
  static absl::StatusOr<Tensor> Allocate(Dtype dtype, Shape shape);

  Dtype dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t elements() const { return elements_; }
  int64_t bytes() const { return DtypeBytes(dtype_, elements_); }

  TensorView view() const { return {{dtype_, data_.get(), elements_}, shape_}; }
  Values values() { return {dtype_, data_.get(), elements_}; }

  // The memory, as elements of T.
  template <typename T>
  std::span<T> as() {
    return {static_cast<T*>(data_.get()), bytes() / sizeof(T)};
  }
  template <typename T>
  std::span<const T> as() const {
    return {static_cast<const T*>(data_.get()), bytes() / sizeof(T)};
  }

 private:
  struct Free {
    void operator()(void* data) const;
  };

  Tensor() = default;

  Dtype dtype_ = Dtype::kFloat32;
  Shape shape_;
  int64_t elements_ = 0;
  std::unique_ptr<void, Free> data_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_TENSOR_TENSOR_H_
