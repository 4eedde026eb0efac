#include "planner/engine/torch/launch.h"

#include <algorithm>
#include <string>
#include <string_view>

namespace blockfit {

bool NeedsQuantizedCheckpoint(const PlanRequest& request) {
  if (!IsWhatIf(request.quant)) return request.quant == Quant::kInt8;
  return request.quant != Quant::kInt8Experts &&
         std::ranges::count(request.launch_arguments, "--quantization") == 0;
}

std::string ServedModel(const Setup& setup) {
  const Model& model = *setup.model;
  const Quant quant = setup.request->quant;
  const bool stored = model.is_quantized() || IsGguf(model);
  return ModelArgument(
      model, NeedsQuantizedCheckpoint(*setup.request) || (quant != Quant::kAuto && stored));
}

void AddModelFlags(const Setup& setup, const TorchRules& rules, CommandWriter& command) {
  const PlanRequest& request = *setup.request;
  command.Size("--pipeline-parallel-size", setup.settings.pp);
  // An engine resolves `auto` on its first card, which may have bfloat16 where another lacks it.
  const bool unequal_cards = setup.gpus().size() > 1 && setup.settings.dtype != Dtype::kBfloat16;
  if (request.dtype || unequal_cards) command.Flag("--dtype", DtypeName(setup.settings.dtype));
  if (request.quant == Quant::kFp8) command.Flag("--quantization", rules.fp8_method);
  if (request.quant == Quant::kNf4) command.Flag("--quantization", "bitsandbytes");
  if (request.quant == Quant::kInt8Experts) command.Flag("--quantization", "experts_int8");
  if (setup.settings.eager) command.Words(rules.eager_flags);
  // A pasted line may already say so, in a flag that is kept.
  if (request.text_only && !setup.inventory->towers.empty() &&
      std::ranges::count(request.launch_arguments, rules.text_only_flags.front()) == 0) {
    command.Words(rules.text_only_flags);
  }
}

void AddCacheDtype(const Setup& setup, const TorchRules& rules, CommandWriter& command) {
  const KvDtype dtype = setup.settings.kv_dtype;
  const std::string_view name = KvDtypeName(dtype);
  const bool stored = setup.footprint.stored != nullptr && setup.footprint.stored->kv_dtype;
  // A 16-bit cache that is the model's own dtype is `auto`, which every version reads.
  if (dtype == KvDtype::kAuto || (name == DtypeName(setup.settings.dtype) && !stored)) return;
  const bool e4m3 = dtype == KvDtype::kFp8 || dtype == KvDtype::kFp8DsMla;
  command.Flag("--kv-cache-dtype",
               e4m3 && !rules.fp8_cache.empty() ? std::string_view(rules.fp8_cache) : name);
}

bool NeedsNodeFlags(const Setup& setup) {
  const auto places_ranks = [](std::string_view word) {
    return word.starts_with("--nnodes") || word.starts_with("--distributed") ||
           word.starts_with("--data");
  };
  return setup.settings.nodes > 1 &&
         std::ranges::none_of(setup.request->launch_arguments, places_ranks);
}

}  // namespace blockfit
