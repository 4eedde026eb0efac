#include "planner/plan/assumptions.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

using absl::StrCat;

void AddGpuAssumptions(const Setup& setup, std::vector<std::string>& notes) {
  const std::span<const Gpu> gpus = setup.gpus();
  if (const auto gpu = std::ranges::find(gpus, true, &Gpu::memory_inferred); gpu != gpus.end()) {
    notes.push_back(StrCat("The CUDA total of ", gpu->name,
                           " is inferred, not from a log; --gpu-memory sets yours."));
  }
  if (std::ranges::any_of(gpus, &Gpu::unified_memory) && setup.request->reserved_bytes == 0) {
    notes.emplace_back("The host shares this memory and is given none; --reserved sets its part.");
  }
}

void AddNodeAssumptions(const Setup& setup, std::vector<std::string>& notes) {
  if (setup.settings.nodes == 1) return;
  notes.push_back(StrCat("A replica spans ", setup.settings.nodes, " nodes. ",
                         setup.engine() == EngineKind::kVllm
                             ? "Unless your flags join them, the command expects a Ray cluster."
                             : "Run the command on each, with its own --node-rank."));
  if (setup.attention_tp() > setup.settings.tp * setup.settings.pp / setup.settings.nodes) {
    notes.emplace_back("Tensor parallelism crosses nodes, which is slow without a fast fabric.");
  }
}

void AddWeightAssumptions(const Setup& setup, std::vector<std::string>& notes) {
  const Quant quant = setup.request->quant;
  if (quant == Quant::kInt8) {
    notes.push_back(StrCat(EngineTitle(setup.engine()),
                           " does not quantize to INT8 as it loads: serve a W8A8 checkpoint."));
  } else if (quant != Quant::kAuto && (setup.model->is_quantized() || IsGguf(*setup.model))) {
    notes.emplace_back("This model is stored quantized: serve its unquantized checkpoint instead.");
  }
  if (setup.gguf) {
    notes.emplace_back(
        "The weights are the GGUF file's stored bytes. The engine may need a plugin to read it, "
        "and more memory to unpack it.");
  }
  if (setup.towers) {
    notes.emplace_back(
        "Images are of the default processor's largest size; --text-only drops them.");
  }
}

void AddCacheAssumptions(const Replica& replica, std::vector<std::string>& notes) {
  const Setup& setup = replica.setup();
  if (!setup.request->lengths.empty()) {
    notes.emplace_back(
        "Running requests have the mix's shares; a burst of long ones serves fewer.");
  }
  if (setup.request->kv_dtype == KvDtype::kAuto && setup.settings.kv_dtype != KvDtype::kAuto) {
    notes.emplace_back("The checkpoint asks for an FP8 cache.");
  }
  if (setup.profile->sizing == PoolSizing::kAfterWarmup && !setup.request->utilization &&
      setup.request->reserved_bytes == 0) {
    notes.emplace_back(
        "This version takes all free memory by default: nothing else may use the GPU.");
  }
}

}  // namespace

std::vector<std::string> SetupAssumptions(const Setup& setup) {
  std::vector<std::string> notes = setup.inventory->notes;
  notes.reserve(4);
  const std::optional<EngineVersion> version = setup.request->engine.version;
  if (version && !setup.profile->Covers(*version)) {
    notes.push_back(StrCat(EngineTitle(setup.engine()), " ", VersionName(*version),
                           " has no profile; this is the nearest, for ", setup.profile->Versions(),
                           "."));
  }
  AddGpuAssumptions(setup, notes);
  if (const int64_t extra = setup.request->extra_weight_bytes; extra > 0) {
    notes.push_back(StrCat("Each GPU's weights include ", FormatBytes(extra), " of extra ones."));
  }
  return notes;
}

std::vector<std::string> ReplicaAssumptions(const Replica& replica, std::span<const Stage> stages) {
  const Setup& setup = replica.setup();
  std::vector<std::string> notes = SetupAssumptions(setup);
  if (replica.Extrapolates(setup.settings.context)) {
    notes.push_back(
        StrCat("This plan extrapolates, so its band is twice as wide: no measurement covers ",
               replica.Unmeasured(), "."));
  }
  if (setup.compute_capability == 0 && setup.stage_gpu(0).vendor == GpuVendor::kNvidia) {
    notes.emplace_back(
        "The GPU's kind is unknown: it is taken to run every format, with an H100's overheads. "
        "Its size is taken as the CUDA total, which is up to 10% below a card's nominal size.");
  }
  if (!setup.request->corrections.label.empty()) {
    notes.push_back(StrCat("This plan is corrected by ", setup.request->corrections.label, "."));
  }
  if (const int64_t saved = stages.front().overheads.compiling; saved >= 128 * kMiB) {
    // Only a log corrects the runtime, and it does not say which kind of start it is of.
    notes.push_back(
        StrCat(setup.request->corrections.runtime_bytes == 0
                   ? "This is a first start; with a warm compile cache, the pool may gain "
                   : "If the logged start had a warm compile cache, a first start's pool may lose ",
               FormatBytes(saved), "."));
  }
  AddNodeAssumptions(setup, notes);
  if (stages.size() > 1 && replica.SharesLeastPool()) {
    notes.emplace_back("SGLang gives every stage the cache of the one with least memory free.");
  }
  AddWeightAssumptions(setup, notes);
  AddCacheAssumptions(replica, notes);
  return notes;
}

}  // namespace blockfit
