// Tensors for tests: from numbers, or from the files of
// tools/workshop/reference/kernels/make_fixtures.py.

#ifndef BLOCKFIT_TESTS_QUANT_TENSOR_FIXTURE_H_
#define BLOCKFIT_TESTS_QUANT_TENSOR_FIXTURE_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "gtest/gtest.h"
#include "quant/base/file.h"
#include "quant/base/json.h"
#include "quant/cpu/reference.h"
#include "quant/layout/dtype.h"
#include "quant/tensor/tensor.h"

namespace blockfit {

inline JsonDocument ReadFixture(const std::string& path) {
  return JsonDocument::Parse(ReadFile(path, kMaxConfigBytes).value(), path).value();
}

inline std::string Base64Bytes(const JsonNode& node) {
  std::string bytes;
  EXPECT_TRUE(absl::Base64Unescape(node.String().value(), &bytes));
  return bytes;
}

inline Tensor FixtureTensor(const JsonNode& node) {
  Shape shape;
  for (size_t i = 0; i < node["shape"].size(); ++i) shape.push_back(node["shape"][i].Int().value());
  Tensor tensor =
      Tensor::Allocate(ParseDtype(node["dtype"].String().value()).value(), shape).value();
  std::ranges::copy(Base64Bytes(node["bytes"]), tensor.as<char>().begin());
  return tensor;
}

inline Tensor MakeTensor(Shape shape, const std::vector<float>& values,
                         Dtype dtype = Dtype::kFloat32) {
  Tensor tensor = Tensor::Allocate(dtype, std::move(shape)).value();
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    reference::StoreValue(tensor.values(), i, values[i % values.size()]);
  }
  return tensor;
}

inline std::vector<float> NumbersOf(const Tensor& tensor) {
  std::vector<float> numbers(tensor.elements());
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    if (tensor.dtype() == Dtype::kFloat64) {
      numbers[i] = static_cast<float>(tensor.as<double>()[i]);
    } else if (tensor.dtype() == Dtype::kInt64) {
      numbers[i] = static_cast<float>(tensor.as<int64_t>()[i]);
    } else if (DtypeBits(tensor.dtype()) == 8) {
      numbers[i] = tensor.as<uint8_t>()[i];
    } else {
      numbers[i] = reference::LoadValue(tensor.view().values, i);
    }
  }
  return numbers;
}

inline void ExpectIdentical(const Tensor& actual, const Tensor& expected) {
  EXPECT_EQ(DtypeName(actual.dtype()), DtypeName(expected.dtype()));
  EXPECT_EQ(actual.shape(), expected.shape());
  EXPECT_TRUE(std::ranges::equal(actual.as<uint8_t>(), expected.as<uint8_t>()))
      << testing::PrintToString(NumbersOf(actual)) << " is not\n"
      << testing::PrintToString(NumbersOf(expected));
}

}  // namespace blockfit

#endif  // BLOCKFIT_TESTS_QUANT_TENSOR_FIXTURE_H_
