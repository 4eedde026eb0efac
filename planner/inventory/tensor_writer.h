// How parts append their tensors to an inventory.

#ifndef BLOCKFIT_PLANNER_INVENTORY_TENSOR_WRITER_H_
#define BLOCKFIT_PLANNER_INVENTORY_TENSOR_WRITER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "planner/inventory/inventory.h"
#include "planner/spec/layer_spec.h"
#include "planner/spec/tensor_names.h"

namespace blockfit {

// How tensor parallelism splits a tensor; see TensorSpec. For a linear layer,
// axis 0 is the outputs and axis 1 the inputs, however it is stored.
struct Split {
  std::optional<int> axis;
  int64_t grouped_extent = 0;
  int64_t groups = 0;
};
inline constexpr Split kReplicated = {};
inline constexpr Split kByOutput = {.axis = 0};
inline constexpr Split kByInput = {.axis = 1};

// Writes into one module. Leaves are given by their usual names, and renamed
// through the slot "<module>.<leaf>". `tensors` and `names` must outlive it.
class TensorWriter {
 public:
  TensorWriter(std::vector<TensorSpec>& tensors, const TensorNames& names)
      : tensors_(&tensors), names_(&names) {}

  // A module inside this one.
  TensorWriter Module(std::string_view slot, TensorRole role) const;
  // `count` copies of each tensor: under numbered submodules, or else with the
  // placeholder in the leaf's name.
  TensorWriter Numbered(int64_t count) const;
  TensorWriter Repeated(int64_t count) const;
  TensorWriter As(TensorRole role) const;
  TensorWriter Transposed(bool transposed) const;

  void Linear(std::string_view leaf, int64_t outputs, int64_t inputs, Split split,
              bool bias = false) const;
  // All copies in one tensor, with `parts` weights of `outputs` in each.
  void StackedLinear(std::string_view leaf, int parts, int64_t outputs, int64_t inputs, Split split,
                     bool bias) const;
  void Norm(std::string_view leaf, const TensorShape& shape, NormKind kind = NormKind::kWeight,
            Split split = kReplicated) const;
  void Embedding(std::string_view leaf, int64_t rows, int64_t width, Split split) const;
  // A causal convolution with one filter for each channel.
  void Convolution(std::string_view leaf, int64_t channels, int64_t kernel, Split split,
                   bool bias) const;
  // A parameter that is no module's "weight", so its name ends with the leaf.
  void Parameter(std::string_view leaf, const TensorShape& shape, Split split = kReplicated) const;

  // For what the above do not cover. The reference lasts until the next write.
  TensorSpec& Add(std::string_view leaf, std::string_view suffix, TensorKind kind,
                  const TensorShape& shape, Split split) const;

  // The full name of a leaf.
  std::string Name(std::string_view leaf) const;

 private:
  TensorSpec& AddMatrix(std::string_view leaf, std::string_view suffix, int64_t outputs,
                        int64_t inputs, Split split) const;
  TensorSpec& AddBias(std::string_view leaf, std::string_view suffix, int64_t outputs,
                      Split split) const;

  std::vector<TensorSpec>* tensors_;
  const TensorNames* names_;
  std::string_view slot_;  // A literal; empty outside any module.
  std::string path_;       // Empty, or ends with a dot.
  TensorRole role_ = TensorRole::kOther;
  int64_t count_ = 1;
  bool transposed_ = false;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_INVENTORY_TENSOR_WRITER_H_
