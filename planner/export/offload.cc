#include "planner/export/offload.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "boost/json.hpp"
#include "planner/checkpoint/tensor_finder.h"
#include "planner/export/device_map.h"
#include "planner/export/loader.h"
#include "planner/export/recipe.h"
#include "planner/export/weights.h"
#include "planner/footprint/footprint.h"
#include "planner/inventory/inventory.h"
#include "planner/model/model.h"
#include "quant/base/errors.h"
#include "quant/base/file.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/progress.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/file/checkpoint.h"
#include "quant/file/offload_folder.h"
#include "quant/file/output_folder.h"
#include "quant/layout/dtype.h"

namespace blockfit {
namespace {

namespace json = boost::json;
using Kind = MapDevice::Kind;

// A tensor as transformers holds it: the values of its parts, one after another.
struct Parameter {
  OffloadEntry entry;
  std::vector<const StoredTensor*> parts;
  bool buffer = false;
  MapDevice device;
};

// transformers 5 holds a block's routed experts as one [experts, outputs, inputs] tensor for each
// projection, with each expert's gate and up weights joined.
void AddExperts(const SourceWeight& weight, Parameter parameter,
                std::vector<Parameter>& parameters) {
  std::string& name = parameter.entry.name;
  const size_t copy = name.find(kCopyPlaceholder);
  const std::string experts = name.substr(0, copy);
  const std::string projection = name.substr(copy + kCopyPlaceholder.size() + 1);
  name = experts + projection.substr(0, projection.find('.'));
  parameter.entry.shape.insert(parameter.entry.shape.begin(), weight.spec.count);
  parameter.parts = weight.copies;
  parameters.push_back(std::move(parameter));

  const auto last = [&](std::string_view ending) {
    return std::ranges::find(
        parameters.rbegin(), parameters.rend(), absl::StrCat(experts, ending),
        [](const Parameter& other) -> const std::string& { return other.entry.name; });
  };
  const auto gate = last("gate_proj");
  const auto up = last("up_proj");
  if (gate == parameters.rend() || up == parameters.rend()) return;
  std::vector<const StoredTensor*> parts;
  for (size_t i = 0; i < gate->parts.size(); ++i)
    parts.insert(parts.end(), {gate->parts[i], up->parts[i]});
  gate->entry.name = experts + "gate_up_proj";
  gate->entry.shape[1] *= 2;
  gate->parts = std::move(parts);
  parameters.erase(std::next(up).base());
}

std::vector<Parameter> ListParameters(const SourceWeights& source, const Loader& loader,
                                      std::optional<Dtype> dtype) {
  std::vector<Parameter> parameters;
  for (const SourceWeight& weight : source.weights) {
    const auto describe = [&](std::string name, const StoredTensor& stored) {
      return Parameter{.entry = {loader.Rename(std::move(name)),
                                 WrittenDtype(weight, stored, dtype), stored.shape},
                       .parts = {&stored},
                       .buffer = weight.spec.kind == TensorKind::kBuffer};
    };
    if (weight.spec.role == TensorRole::kRoutedExpert &&
        weight.spec.name.find(kCopyPlaceholder) != std::string::npos) {
      AddExperts(weight, describe(weight.prefix + weight.spec.name, *weight.copies.front()),
                 parameters);
      continue;
    }
    for (int64_t copy = 0; copy < std::ssize(weight.copies); ++copy) {
      parameters.push_back(
          describe(StoredName(weight.prefix, weight.spec, copy), *weight.copies[copy]));
    }
  }
  return parameters;
}

// "model.layers" for "model.layers.0", and "" for "model".
std::string_view OuterModule(std::string_view name) {
  const size_t dot = name.rfind('.');
  return name.substr(0, dot == std::string_view::npos ? 0 : dot);
}

// Finds a tensor's device as accelerate does: by its innermost module that the map names.
class DeviceLookup {
 public:
  explicit DeviceLookup(const DeviceMap& map) {
    for (const DeviceMapEntry& entry : map) devices_[entry.module] = entry.device;
  }

  absl::StatusOr<MapDevice> Find(std::string_view tensor) const {
    for (std::string_view module = tensor;; module = OuterModule(module)) {
      if (const auto found = devices_.find(module); found != devices_.end()) return found->second;
      if (module.empty())
        return BadInput("the device map gives no device for {}", Abbreviate(tensor));
    }
  }

 private:
  absl::flat_hash_map<std::string_view, MapDevice> devices_;
};

// accelerate looks a tied head up under its own name, so one on disk needs a file too.
absl::Status PlaceTiedHead(const TensorSpec& head, const Loader& loader,
                           const DeviceLookup& devices, const SourceWeights& source,
                           std::vector<Parameter>& parameters) {
  const auto weight = std::ranges::find_if(source.weights, [&](const SourceWeight& candidate) {
    return candidate.spec.role == TensorRole::kEmbedding && candidate.spec.shape == head.shape;
  });
  if (weight == source.weights.end()) return absl::OkStatus();
  Parameter twin = *std::ranges::find(parameters, weight->copies, &Parameter::parts);
  const std::string name = loader.Rename(head.name);
  ASSIGN_OR_RETURN(const MapDevice device, devices.Find(name));
  if (device != twin.device) {
    return BadInput("{} and {} are tied, so the device map must put them on one device", name,
                    twin.entry.name);
  }
  twin.entry.name = name;
  if (device.kind == Kind::kDisk) parameters.push_back(std::move(twin));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Parameter>> PlaceParameters(const SourceWeights& source,
                                                       const Loader& loader,
                                                       const OffloadRequest& request) {
  std::vector<Parameter> parameters = ListParameters(source, loader, request.dtype);
  const DeviceLookup devices(request.device_map);
  for (Parameter& parameter : parameters) {
    ASSIGN_OR_RETURN(parameter.device, devices.Find(parameter.entry.name));
  }
  if (const std::optional<TensorSpec>& head = source.inventory->tied_head) {
    RETURN_IF_ERROR(PlaceTiedHead(*head, loader, devices, source, parameters));
  }
  const auto on_disk = std::ranges::count(parameters, MapDevice{Kind::kDisk}, &Parameter::device);
  if (on_disk == 0)
    return BadInput("the device map puts nothing on disk, so there is nothing to write");
  if (on_disk == std::ssize(parameters)) {
    return BadInput(
        "accelerate rejects a device map that is all on disk; put a module on a GPU or on \"cpu\"");
  }
  return parameters;
}

// A misspelt module would stay in memory unnoticed. It is no error, since accelerate's own maps
// name modules that have no tensors.
void NoteIdleEntries(const DeviceMap& map, const std::vector<Parameter>& parameters,
                     std::vector<std::string>& notes) {
  absl::flat_hash_set<std::string_view> modules = {""};
  for (const Parameter& parameter : parameters) {
    std::string_view module = parameter.entry.name;
    while (modules.insert(module).second) module = OuterModule(module);
  }
  std::vector<std::string_view> idle;
  for (const DeviceMapEntry& entry : map) {
    if (entry.device.kind == Kind::kDisk && !modules.contains(entry.module)) {
      idle.push_back(entry.module);
    }
  }
  if (idle.empty()) return;
  notes.push_back(absl::StrCat("The device map puts on disk what holds no tensor of the model: ",
                               Abbreviate(absl::StrJoin(idle, ", ")), "."));
}

// What the recipe needs to load the rest of the model without reading what is on disk.
std::string EncodeDispatch(const SourceWeights& source, const DeviceMap& map,
                           const std::vector<Parameter>& parameters) {
  const auto device_json = [](const MapDevice& device) {
    return json::parse(DeviceLiteral(device));
  };
  json::object devices;
  for (const DeviceMapEntry& entry : map) devices[entry.module] = device_json(entry.device);
  json::array files;
  for (const std::string& file : source.checkpoint->files) {
    files.emplace_back(
        std::filesystem::path(AbsolutePath(file)).lexically_relative(source.folder).string());
  }
  json::object resident;
  for (const Parameter& parameter : parameters) {
    // dispatch_model leaves a spilled module's buffers in memory.
    const bool on_disk = parameter.device.kind == Kind::kDisk;
    if (on_disk && !parameter.buffer) continue;
    json::array parts;
    for (const StoredTensor* part : parameter.parts)
      parts.push_back(json::array{part->file, part->name});
    const Shape& shape = parameter.entry.shape;
    resident[parameter.entry.name] = {
        {"device", device_json(on_disk ? MapDevice{Kind::kHost} : parameter.device)},
        {"shape", json::array(shape.begin(), shape.end())},
        {"parts", std::move(parts)}};
  }
  return ToJsonText({{"version", 1},
                     {"checkpoint", source.folder},
                     {"files", std::move(files)},
                     {"device_map", std::move(devices)},
                     {"resident", std::move(resident)}},
                    /*pretty=*/true) +
         "\n";
}

FileNames EarlierOffloadFiles(const std::string& folder) {
  FileNames files = OwnOffloadFiles(folder);
  const absl::StatusOr<JsonDocument> dispatch = JsonDocument::Parse(
      ReadFile(absl::StrCat(folder, "/", kDispatchName), kMaxHeaderBytes).value_or(""), "",
      kMaxHeaderBytes);
  if (dispatch.ok() && dispatch->root()["checkpoint"].present() &&
      dispatch->root()["resident"].present()) {
    files.emplace(kDispatchName);
  }
  return files;
}

absl::StatusOr<Loader> CheckOffloadable(const Model& model, const OffloadRequest& request) {
  if (model.is_quantized() || (request.quant != Quant::kAuto && request.quant != Quant::kNone)) {
    return BadInput(
        "transformers rejects a quantized model (INT8, NF4 or another) whose device map "
        "has disk entries; offload the unquantized model");
  }
  ASSIGN_OR_RETURN(const Inventory* inventory, model.inventory());
  ASSIGN_OR_RETURN(Loader loader, Loader::For(*inventory));
  RETURN_IF_ERROR(loader.CheckFolderWritable());
  return loader;
}

absl::Status Write(const std::vector<Parameter>& spilled, WeightReader& reader,
                   OutputFolder& output) {
  for (const Parameter& parameter : spilled) {
    ASSIGN_OR_RETURN(const std::string file, OffloadFileName(parameter.entry.name));
    RETURN_IF_ERROR(output.BeginFile(file));
    for (const StoredTensor* part : parameter.parts) {
      RETURN_IF_ERROR(reader.Copy(*part, parameter.entry.dtype, output));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<OffloadResult> Offload(const Model& model, const OffloadRequest& request,
                                      const Progress& progress) {
  ASSIGN_OR_RETURN(const Loader loader, CheckOffloadable(model, request));
  ASSIGN_OR_RETURN(const SourceWeights source, FindWeights(model));
  ASSIGN_OR_RETURN(std::vector<Parameter> parameters, PlaceParameters(source, loader, request));
  const std::string dispatch = EncodeDispatch(source, request.device_map, parameters);
  OffloadResult result = {.output = request.output,
                          .dtype = request.dtype.value_or(
                              source.inventory->dtype.value_or(parameters.front().entry.dtype)),
                          .notes = source.notes};
  result.recipe = OffloadRecipe(loader, AbsolutePath(request.output), result.dtype);
  NoteIdleEntries(request.device_map, parameters, result.notes);

  std::erase_if(parameters,
                [](const Parameter& parameter) { return parameter.device.kind != Kind::kDisk; });
  result.tensors = std::ssize(parameters);
  std::vector<OffloadEntry> entries;
  int64_t input_bytes = 0;
  for (const Parameter& parameter : parameters) {
    entries.push_back(parameter.entry);
    for (const StoredTensor* part : parameter.parts) {
      input_bytes += part->bytes;
      result.bytes += DtypeBytes(parameter.entry.dtype, part->values());
    }
  }
  ASSIGN_OR_RETURN(const std::string index, EncodeOffloadIndex(entries));

  OutputOptions options = {.force = request.force,
                           .bytes = result.bytes + std::ssize(index) + std::ssize(dispatch),
                           .files = result.tensors + 2,
                           .inputs = source.checkpoint->files,
                           .earlier_output = EarlierOffloadFiles};
  options.inputs.push_back(request.device_map_file);
  ASSIGN_OR_RETURN(const std::unique_ptr<OutputFolder> output,
                   OutputFolder::Create(request.output, options));
  WeightReader reader(*source.checkpoint, input_bytes, progress);
  RETURN_IF_ERROR(Write(parameters, reader, *output));
  RETURN_IF_ERROR(output->AddFile(std::string(kOffloadIndexName), index));
  RETURN_IF_ERROR(output->AddFile(std::string(kDispatchName), dispatch));
  RETURN_IF_ERROR(output->Commit());
  return result;
}

}  // namespace blockfit
