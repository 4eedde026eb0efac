#include "planner/inventory/tensor_writer.h"

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "planner/inventory/inventory.h"
#include "planner/spec/layer_spec.h"

namespace blockfit {

TensorWriter TensorWriter::Module(std::string_view slot, TensorRole role) const {
  TensorWriter inner = As(role);
  inner.slot_ = slot;
  // A family names a module "" to put its tensors in the enclosing one.
  const std::string_view name = names_->Get(slot, slot);
  if (!name.empty()) absl::StrAppend(&inner.path_, name, ".");
  return inner;
}

TensorWriter TensorWriter::Numbered(int64_t count) const {
  TensorWriter copies = Repeated(count);
  absl::StrAppend(&copies.path_, kCopyPlaceholder, ".");
  return copies;
}

TensorWriter TensorWriter::Repeated(int64_t count) const {
  TensorWriter copies = *this;
  copies.count_ = count;
  return copies;
}

TensorWriter TensorWriter::As(TensorRole role) const {
  TensorWriter same = *this;
  same.role_ = role;
  return same;
}

TensorWriter TensorWriter::Transposed(bool transposed) const {
  TensorWriter same = *this;
  same.transposed_ = transposed;
  return same;
}

void TensorWriter::Linear(std::string_view leaf, int64_t outputs, int64_t inputs, Split split,
                          bool bias) const {
  AddMatrix(leaf, ".weight", outputs, inputs, split);
  if (bias) AddBias(leaf, ".bias", outputs, split);
}

void TensorWriter::StackedLinear(std::string_view leaf, int parts, int64_t outputs, int64_t inputs,
                                 Split split, bool bias) const {
  TensorSpec& weight = AddMatrix(leaf, "", parts * outputs, inputs, split);
  weight.stacked = true;
  weight.fused_parts = parts;
  if (bias) AddBias(leaf, "_bias", parts * outputs, split).stacked = true;
}

void TensorWriter::Norm(std::string_view leaf, const TensorShape& shape, NormKind kind,
                        Split split) const {
  if (kind == NormKind::kNothing) return;
  Add(leaf, ".weight", TensorKind::kParameter, shape, split).role = TensorRole::kNorm;
  if (kind == NormKind::kWeightAndBias) {
    Add(leaf, ".bias", TensorKind::kParameter, shape, split).role = TensorRole::kNorm;
  }
}

void TensorWriter::Embedding(std::string_view leaf, int64_t rows, int64_t width,
                             Split split) const {
  Add(leaf, ".weight", TensorKind::kParameter, {rows, width}, split);
}

void TensorWriter::Convolution(std::string_view leaf, int64_t channels, int64_t kernel, Split split,
                               bool bias) const {
  Add(leaf, ".weight", TensorKind::kParameter, {channels, 1, kernel}, split);
  if (bias) Add(leaf, ".bias", TensorKind::kParameter, {channels}, split);
}

void TensorWriter::Parameter(std::string_view leaf, const TensorShape& shape, Split split) const {
  Add(leaf, "", TensorKind::kParameter, shape, split);
}

TensorSpec& TensorWriter::Add(std::string_view leaf, std::string_view suffix, TensorKind kind,
                              const TensorShape& shape, Split split) const {
  TensorSpec& tensor = tensors_->emplace_back();
  tensor.name = Name(leaf).append(suffix);
  tensor.role = role_;
  tensor.kind = kind;
  tensor.shape = shape;
  tensor.count = count_;
  tensor.shard_axis = split.axis;
  tensor.grouped_extent = split.grouped_extent;
  tensor.groups = split.groups;
  return tensor;
}

std::string TensorWriter::Name(std::string_view leaf) const {
  const std::string slot = absl::StrCat(slot_, slot_.empty() ? "" : ".", leaf);
  return absl::StrCat(path_, names_->Get(slot, leaf));
}

TensorSpec& TensorWriter::AddMatrix(std::string_view leaf, std::string_view suffix, int64_t outputs,
                                    int64_t inputs, Split split) const {
  TensorSpec& weight = Add(leaf, suffix, TensorKind::kLinear, {outputs, inputs}, split);
  if (transposed_) {
    weight.transposed = true;
    weight.shape = {inputs, outputs};
    if (split.axis) weight.shard_axis = 1 - *split.axis;
  }
  return weight;
}

TensorSpec& TensorWriter::AddBias(std::string_view leaf, std::string_view suffix, int64_t outputs,
                                  Split split) const {
  return Add(leaf, suffix, TensorKind::kBias, {outputs}, split.axis == 0 ? split : kReplicated);
}

}  // namespace blockfit
