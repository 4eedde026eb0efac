#include "planner/export/recipe.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "fmt/format.h"
#include "fmt/ranges.h"
#include "planner/export/device_map.h"
#include "planner/export/loader.h"
#include "planner/footprint/footprint.h"
#include "quant/layout/dtype.h"

// fmt's {:?} quotes and escapes a string in a way that Python reads.

namespace blockfit {
namespace {

std::string QuantizationArgument(const Loader& loader, const DeviceMap& map, Dtype dtype,
                                 Quant quant) {
  if (quant != Quant::kInt8 && quant != Quant::kNf4) return {};
  std::string options = quant == Quant::kInt8 ? "load_in_8bit=True,"
                                              : fmt::format(R"(load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=torch.{},)",
                                                            DtypeName(dtype));
  // With this flag, what is on the host stays unquantized.
  if (map.front().device.kind == MapDevice::Kind::kGpu &&
      std::ranges::any_of(
          map, [](const auto& entry) { return entry.device.kind == MapDevice::Kind::kHost; })) {
    options += "\n        llm_int8_enable_fp32_cpu_offload=True,";
  }
  return fmt::format(R"(    quantization_config=transformers.BitsAndBytesConfig(
        {}
        llm_int8_skip_modules={},
    ),
)",
                     options, loader.outer_modules());
}

}  // namespace

std::string PretrainedRecipe(const Loader& loader, std::string_view model) {
  return fmt::format(R"(import transformers

model = transformers.{}.from_pretrained({:?}))",
                     loader.auto_class(), model);
}

std::string DeviceMapRecipe(const Loader& loader, std::string_view model, const DeviceMap& map,
                            Dtype dtype, Quant quant) {
  return fmt::format(R"(import torch, transformers

device_map = {}
model = transformers.{}.from_pretrained(
    {:?},
    dtype=torch.{},
    device_map=device_map,
{}))",
                     DeviceMapLiteral(map), loader.auto_class(), model, DtypeName(dtype),
                     QuantizationArgument(loader, map, dtype, quant));
}

std::string OffloadRecipe(const Loader& loader, std::string_view folder, Dtype dtype) {
  return fmt::format(R"(import json, pathlib, torch, transformers
from accelerate import dispatch_model, init_empty_weights
from accelerate.utils import set_module_tensor_to_device
from safetensors import safe_open

folder = pathlib.Path({:?})
plan = json.loads((folder / {:?}).read_bytes())
config = transformers.AutoConfig.from_pretrained(plan["checkpoint"])
with init_empty_weights():
    model = transformers.{}.from_config(config, dtype=torch.{})
files = [safe_open(pathlib.Path(plan["checkpoint"], name), "pt") for name in plan["files"]]
for name, entry in plan["resident"].items():
    value = torch.cat([files[file].get_tensor(key).flatten() for file, key in entry["parts"]])
    set_module_tensor_to_device(model, name, entry["device"], value.view(entry["shape"]))
model.tie_weights()
model = dispatch_model(model.eval(), plan["device_map"], offload_dir=folder))",
                     folder, kDispatchName, loader.auto_class(), DtypeName(dtype));
}

}  // namespace blockfit
