// blockfit._native._tensors: the tensor libraries over plain buffers. The package's Python modules
// turn NumPy and PyTorch objects into those, so this knows neither.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "nanobind/nanobind.h"
#include "nanobind/ndarray.h"
#include "nanobind/stl/pair.h"
#include "nanobind/stl/shared_ptr.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/string_view.h"
#include "nanobind/stl/vector.h"
#include "quant/base/errors.h"
#include "quant/base/names.h"
#include "quant/cpu/kernels.h"
#include "quant/file/offload_folder.h"
#include "quant/layout/dtype.h"
#include "quant/layout/fp8.h"
#include "quant/tensor/delayed_scaling.h"
#include "quant/tensor/fp8_tensor.h"
#include "quant/tensor/huge_pages.h"
#include "quant/tensor/quantized.h"
#include "quant/tensor/tensor.h"
#include "quant/wire/wire.h"
#include "tools/python/raise.h"

namespace blockfit {
namespace {

namespace nb = nanobind;

using ByteArray = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

constexpr Named<Fp8Format> kFp8Formats[] = {{"e4m3", Fp8Format::kE4M3}, {"e5m2", Fp8Format::kE5M2}};
constexpr Named<AmaxRule> kAmaxRules[] = {{"max", AmaxRule::kMax},
                                          {"most_recent", AmaxRule::kMostRecent}};

Dtype DtypeNamed(std::string_view name) {
  const std::optional<Dtype> dtype = ParseDtype(name);
  if (!dtype) RaiseIfError(BadInput("blockfit has no dtype '{}'", name));
  return *dtype;
}

Fp8Format Fp8FormatNamed(std::string_view name) {
  return ValueOrRaise(ParseName(kFp8Formats, "FP8 format", name));
}

std::string_view TextOf(const ByteArray& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

nb::bytes BytesOf(const absl::Cord& cord) {
  nb::bytes bytes(nullptr, cord.size());
  auto* next = static_cast<char*>(const_cast<void*>(bytes.data()));
  PreferHugePages(next, cord.size());
  for (std::string_view chunk : cord.Chunks()) next += chunk.copy(next, chunk.size());
  return bytes;
}

// A caller's tensor, whose memory it keeps alive.
class Input {
 public:
  Input(ByteArray bytes, std::string_view dtype, Shape shape)
      : bytes_(std::move(bytes)),
        shape_(std::move(shape)),
        values_{DtypeNamed(dtype), bytes_.data(), ValueOrRaise(ElementCount(shape_))} {
    if (bytes_.size() != view().bytes().size()) {
      RaiseIfError(
          BadInput("{} {} values do not take {} bytes", values_.count, dtype, bytes_.size()));
    }
  }

  TensorView view() const { return {values_, shape_}; }

 private:
  ByteArray bytes_;
  Shape shape_;
  ConstValues values_;
};

// For the dtypes that NumPy lacks.
Tensor WidenToFloat32(const Input& input) {
  const TensorView in = input.view();
  Tensor out = ValueOrRaise(Tensor::Allocate(Dtype::kFloat32, {in.shape.begin(), in.shape.end()}));
  for (const auto& [name, format] : kFp8Formats) {
    if (TraitsOf(format).dtype != in.values.dtype) continue;
    RaiseIfError(CastFromFp8(in.bytes(), format, /*scale_inv=*/1, out.values()));
    return out;
  }
  RaiseIfError(ConvertValues(in.values, out.values()));
  return out;
}

template <typename Quantized>
Tensor Dequantize(const Quantized& tensor, std::string_view dtype, int threads) {
  return ValueOrRaise(tensor.Dequantize(DtypeNamed(dtype), {threads}));
}

void BindTensor(nb::module_& module) {
  nb::class_<Input>(module, "Input").def(nb::init<ByteArray, std::string_view, Shape>());
  nb::class_<Tensor>(module, "Tensor")
      .def_prop_ro("dtype", [](const Tensor& tensor) { return DtypeName(tensor.dtype()); })
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("data", [](Tensor& tensor) {
        const std::span bytes = tensor.as<uint8_t>();
        return nb::ndarray<nb::memview, uint8_t>(bytes.data(), {bytes.size()}, nb::find(tensor));
      });
  module.def("widen", WidenToFloat32, Unlocked());
}

template <typename Quantized>
nb::class_<Quantized> BindQuantized(nb::module_& module, const char* name) {
  return nb::class_<Quantized>(module, name)
      .def_static(
          "quantize",
          [](const Input& in, int threads) {
            return ValueOrRaise(Quantized::Quantize(in.view(), {threads}));
          },
          Unlocked())
      .def("dequantize", Dequantize<Quantized>, Unlocked())
      .def_prop_ro("dtype", [](const Quantized& tensor) { return DtypeName(tensor.dtype); })
      .def_prop_ro("nbytes", &Quantized::bytes)
      .def_ro("shape", &Quantized::shape)
      .def_ro("codes", &Quantized::codes)
      .def_ro("absmax", &Quantized::absmax);
}

// These objects change, and the GIL is their lock: no method of theirs lets go of it.
void BindFp8(nb::module_& module) {
  nb::class_<DelayedScaling>(module, "DelayedScaling")
      .def_static(
          "create",
          [](std::string_view format, int margin, int history_length, std::string_view rule) {
            return ValueOrRaise(
                DelayedScaling::Create({Fp8FormatNamed(format), margin, history_length,
                                        ValueOrRaise(ParseName(kAmaxRules, "amax rule", rule))}));
          })
      .def_prop_ro("format",
                   [](const DelayedScaling& self) { return NameOf(kFp8Formats, self.format()); })
      .def_prop_ro("scale", &DelayedScaling::scale)
      .def_prop_ro("history",
                   [](const DelayedScaling& self) {
                     return std::vector(self.history().begin(), self.history().end());
                   })
      .def("end_step", &DelayedScaling::EndStep);

  nb::class_<Fp8Tensor>(module, "Fp8Tensor")
      .def_static(
          "quantize",
          [](const Input& in, std::string_view format, bool cache_transpose, bool power_of_two,
             DelayedScaling* delayed, int threads) {
            std::optional<nb::gil_scoped_release> unlocked;
            if (delayed == nullptr) unlocked.emplace();
            return ValueOrRaise(Fp8Tensor::Quantize(
                in.view(), {Fp8FormatNamed(format), cache_transpose, power_of_two}, delayed,
                {threads}));
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def(
          "write",
          [](Fp8Tensor& self, const Input& in, DelayedScaling* delayed, int threads) {
            RaiseIfError(self.Write(in.view(), delayed, {threads}));
          },
          nb::arg(), nb::arg().none(), nb::arg())
      .def("write_rows",
           [](Fp8Tensor& self, int64_t first, const Input& in, int threads) {
             RaiseIfError(self.WriteRows(first, in.view(), {threads}));
           })
      .def("dequantize", Dequantize<Fp8Tensor>)
      .def("transposed",
           [](Fp8Tensor& self, int threads) { return ValueOrRaise(self.Transposed({threads})); })
      .def("drop_transpose", &Fp8Tensor::DropTranspose)
      .def_prop_ro("has_cached_transpose", &Fp8Tensor::has_cached_transpose)
      .def_prop_ro("format",
                   [](const Fp8Tensor& self) { return NameOf(kFp8Formats, self.format()); })
      .def_prop_ro("dtype", [](const Fp8Tensor& self) { return DtypeName(self.dtype()); })
      .def_prop_ro("nbytes", &Fp8Tensor::bytes)
      .def_prop_ro("shape", &Fp8Tensor::shape)
      .def_prop_ro("codes", &Fp8Tensor::codes)
      .def_prop_ro("scale_inv", &Fp8Tensor::scale_inv);
}

template <typename Work>
auto RunUnlocked(const Work& work) {
  const nb::gil_scoped_release unlocked;
  return ValueOrRaise(work());
}

void BindWire(nb::module_& module) {
  nb::class_<WireOptions>(module, "WireOptions")
      .def_static("create", [](std::string_view compression, bool requires_grad,
                               bool legacy_bfloat16, int threads) {
        return WireOptions{
            ValueOrRaise(ParseCompression(compression)), requires_grad, legacy_bfloat16, {threads}};
      });
  nb::class_<WireTensor>(module, "WireTensor")
      .def_ro("tensor", &WireTensor::tensor)
      .def_ro("requires_grad", &WireTensor::requires_grad);

  module.def("serialize", [](const Input& in, const WireOptions& options) {
    return BytesOf(RunUnlocked([&] { return SerializeTensor(in.view(), options); }));
  });
  module.def(
      "serialize_stream", [](const Input& in, const WireOptions& options, int64_t chunk_bytes) {
        nb::list messages;
        for (const absl::Cord& message :
             RunUnlocked([&] { return SerializeTensorStream(in.view(), options, chunk_bytes); })) {
          messages.append(BytesOf(message));
        }
        return messages;
      });
  module.def("deserialize", [](const ByteArray& message, int threads) {
    return RunUnlocked([&] { return DeserializeTensor(TextOf(message), {threads}); });
  });
  module.def("deserialize_stream", [](const std::vector<ByteArray>& messages, int threads) {
    std::vector<std::string_view> texts;
    texts.reserve(messages.size());
    for (const ByteArray& message : messages) texts.push_back(TextOf(message));
    return RunUnlocked([&] { return DeserializeTensorStream(texts, {threads}); });
  });
}

// Paths come as bytes, since they need not be UTF-8.
void BindOffload(nb::module_& module) {
  nb::class_<OffloadEntry>(module, "OffloadEntry")
      .def_ro("name", &OffloadEntry::name)
      .def(
          "load", [](const OffloadEntry& entry) { return ValueOrRaise(LoadOffloadEntry(entry)); },
          Unlocked());
  module.def("read_offload_folder", [](const ByteArray& folder) {
    return RunUnlocked([&] { return ReadOffloadFolder(std::string(TextOf(folder))); });
  });
  module.def("save_offload_folder",
             [](const ByteArray& folder, const std::vector<std::pair<std::string, Input>>& tensors,
                bool force) {
               std::vector<NamedTensorView> views;
               views.reserve(tensors.size());
               for (const auto& [name, input] : tensors) views.push_back({name, input.view()});
               const nb::gil_scoped_release unlocked;
               RaiseIfError(SaveOffloadFolder(std::string(TextOf(folder)), views, force));
             });
}

}  // namespace
}  // namespace blockfit

NB_MODULE(_tensors, module) {
  // PyTorch holds on to the memory of tensors that are still alive when the interpreter exits.
  nanobind::set_leak_warnings(false);
  blockfit::BindTensor(module);
  blockfit::BindQuantized<blockfit::Nf4Tensor>(module, "Nf4Tensor")
      .def_ro("nested_absmax", &blockfit::Nf4Tensor::nested_absmax)
      .def_ro("offset", &blockfit::Nf4Tensor::offset);
  blockfit::BindQuantized<blockfit::Int8Tensor>(module, "Int8Tensor");
  blockfit::BindQuantized<blockfit::Blockwise8BitTensor>(module, "Blockwise8BitTensor");
  blockfit::BindFp8(module);
  blockfit::BindWire(module);
  blockfit::BindOffload(module);
}
