#include "tools/api/offload/spill_report.h"

#include <string>
#include <utility>

#include "boost/json.hpp"
#include "fmt/format.h"
#include "planner/export/device_map.h"
#include "planner/export/spill.h"
#include "planner/footprint/footprint.h"
#include "quant/base/units.h"
#include "quant/layout/dtype.h"
#include "tools/api/question.h"
#include "tools/report/document.h"

namespace blockfit {
namespace {

namespace json = boost::json;

std::string DeviceLabel(const MapDevice& device) {
  if (device.kind == MapDevice::Kind::kGpu) return fmt::format("GPU {}", device.gpu);
  return device.kind == MapDevice::Kind::kHost ? "Host" : "Disk";
}

std::string BlockRange(const SpillTier& tier) {
  if (tier.blocks <= 1) return tier.blocks == 0 ? "none" : fmt::to_string(tier.first_block);
  return fmt::format("{}-{}", tier.first_block, tier.first_block + tier.blocks - 1);
}

void AddTiers(const SpillResult& result, report::Document& document) {
  constexpr auto kLeft = report::Table::Align::kLeft;
  report::Table table = {.columns = {{"Device", kLeft},
                                     {"Blocks", kLeft},
                                     {"Weights GiB"},
                                     {"Cache GiB"},
                                     {"Staging GiB"},
                                     {"Usable GiB"}}};
  report::MemoryBars bars;
  for (const SpillTier& tier : result.tiers) {
    table.rows.push_back({{DeviceLabel(tier.device), BlockRange(tier), FormatGiB(tier.weight_bytes),
                           FormatGiB(tier.cache_bytes), FormatGiB(tier.staging_bytes),
                           FormatGiB(tier.capacity_bytes)}});
    if (tier.device.kind == MapDevice::Kind::kDisk) continue;  // It would dwarf the others.
    bars.bars.push_back({DeviceLabel(tier.device),
                         tier.capacity_bytes,
                         {{"weights", tier.weight_bytes},
                          {"cache", tier.cache_bytes},
                          {"staging", tier.staging_bytes}}});
  }
  document.Add(std::move(table));
  document.Add(std::move(bars));
}

}  // namespace

json::object SpillToJson(const SpillResult& result) {
  const auto device_json = [](const MapDevice& device) {
    return json::parse(DeviceLiteral(device));
  };
  json::array tiers;
  for (const SpillTier& tier : result.tiers) {
    tiers.push_back(json::object{{"device", device_json(tier.device)},
                                 {"first_block", tier.first_block},
                                 {"blocks", tier.blocks},
                                 {"weight_bytes", tier.weight_bytes},
                                 {"cache_bytes", tier.cache_bytes},
                                 {"staging_bytes", tier.staging_bytes},
                                 {"capacity_bytes", tier.capacity_bytes}});
  }
  json::object map;
  for (const DeviceMapEntry& entry : result.device_map)
    map[entry.module] = device_json(entry.device);
  return {{"verdict", result.fits ? "fits" : "no"},
          {"reason", result.fits ? nullptr : json::value(result.reason)},
          {"dtype", DtypeName(result.dtype)},
          {"quant", QuantName(QuantOf(result.quant))},
          {"tiers", std::move(tiers)},
          {"streamed_bytes", result.streamed_bytes},
          {"device_map", result.fits ? json::value(std::move(map)) : nullptr},
          {"recipe", result.fits ? json::value(result.recipe) : nullptr},
          {"assumptions", ToJsonArray(result.assumptions)}};
}

report::Document SpillReport(const std::string& model_name, const SpillResult& result) {
  report::Document document = {.title = model_name + " under accelerate"};
  if (!result.fits) {
    document.Add(report::Paragraph{"Does not fit. " + result.reason, report::Tone::kBad});
  } else {
    document.Add(report::Paragraph{
        result.streamed_bytes == 0
            ? "Fits, and nothing spills."
            : fmt::format("Fits by spilling: each forward pass moves {} of weights.",
                          FormatBytes(result.streamed_bytes)),
        report::Tone::kGood});
    AddTiers(result, document);
    document.Add(report::Heading{"Loading"});
    if (UsesDisk(result)) {
      document.Add(report::Paragraph{
          "Save this answer as placement.json with --format json, which holds the "
          "device_map. Then write the blocks that go to disk, and load the model:"});
      document.Add(report::Code{
          fmt::format("blockfit offload CHECKPOINT --device-map placement.json --output {}",
                      kSuggestedOffloadFolder)});
    }
    document.Add(report::Code{result.recipe});
  }
  document.Add(report::Heading{"Assumptions"});
  document.Add(report::List{result.assumptions});
  return document;
}

}  // namespace blockfit
