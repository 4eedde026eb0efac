// TransformerEngine's FP8 tensor: one byte a value, one scale_inv, and the dtype that it stands
// for.

#ifndef BLOCKFIT_QUANT_TENSOR_FP8_TENSOR_H_
#define BLOCKFIT_QUANT_TENSOR_FP8_TENSOR_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quant/cpu/options.h"
#include "quant/layout/dtype.h"
#include "quant/layout/fp8.h"
#include "quant/tensor/delayed_scaling.h"
#include "quant/tensor/tensor.h"

namespace blockfit {

struct Fp8Options {
  Fp8Format format = Fp8Format::kE4M3;
  // Keeps a matrix's transpose between writes, for one more byte a value.
  bool cache_transpose = false;
  // Rounds the scales of current scaling down to powers of two.
  bool power_of_two_scale = false;
};

// The codes change only through the Write methods, each of which drops the cached transpose. A
// write that fails changes nothing. As with a container, writes need external locking, and so does
// Transposed.
class Fp8Tensor {
 public:
  // With `delayed`, its scale is used and it observes the values' amax; its format must be the
  // tensor's. Without, the scale comes from the values themselves: current scaling.
  static absl::StatusOr<Fp8Tensor> Quantize(const TensorView& in, const Fp8Options& options = {},
                                            DelayedScaling* delayed = nullptr,
                                            const CpuOptions& cpu = {});

  // Replaces all values by others of the same shape, and takes a new scale as Quantize does.
  absl::Status Write(const TensorView& in, DelayedScaling* delayed = nullptr,
                     const CpuOptions& cpu = {});

  // Replaces [first, first + in.shape[0]) along the first dimension. The scale stays, since the
  // other rows share it: larger values saturate.
  absl::Status WriteRows(int64_t first, const TensorView& in, const CpuOptions& cpu = {});

  absl::StatusOr<Tensor> Dequantize(Dtype to, const CpuOptions& cpu = {}) const;

  // A matrix's codes, transposed. Later writes do not change the result.
  absl::StatusOr<std::shared_ptr<const Tensor>> Transposed(const CpuOptions& cpu = {});
  bool has_cached_transpose() const { return transpose_ != nullptr; }
  void DropTranspose() { transpose_.reset(); }

  Fp8Format format() const { return options_.format; }
  Dtype dtype() const { return dtype_; }
  const Shape& shape() const { return codes_.shape(); }
  const Tensor& codes() const { return codes_; }  // In the format's own float8 dtype.
  float scale_inv() const { return 1 / scale_; }

  // What it holds now: codes, scale_inv, and the transpose while that is cached.
  int64_t bytes() const;

 private:
  Fp8Tensor(const Fp8Options& options, Dtype dtype, Tensor codes)
      : options_(options), dtype_(dtype), codes_(std::move(codes)) {}

  absl::StatusOr<Tensor> AllocateTranspose() const;
  absl::StatusOr<float> ScaleFor(const TensorView& in, const DelayedScaling* delayed,
                                 const CpuOptions& cpu) const;
  // Casts all values, and in the same pass fills `transpose` if there is one.
  absl::Status Cast(const TensorView& in, DelayedScaling* delayed, Tensor* transpose,
                    const CpuOptions& cpu);

  Fp8Options options_;
  Dtype dtype_;
  Tensor codes_;
  float scale_ = 1;
  std::shared_ptr<const Tensor> transpose_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_TENSOR_FP8_TENSOR_H_
