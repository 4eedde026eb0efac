#include "tools/api/quantize/question.h"

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "boost/json.hpp"
#include "fmt/format.h"
#include "planner/export/quantize.h"
#include "planner/footprint/footprint.h"
#include "planner/model/model.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"
#include "quant/base/units.h"
#include "quant/layout/dtype.h"
#include "tools/api/environment.h"
#include "tools/api/option.h"
#include "tools/api/option_spec.h"
#include "tools/api/quantize/output_options.h"
#include "tools/api/question.h"
#include "tools/api/size/format_options.h"
#include "tools/report/document.h"

namespace blockfit {
namespace {

constexpr int64_t kMaxThreads = 1024;

Options<QuantizeRequest> QuantizeOptions() {
  Options<QuantizeRequest> options = OutputFolderOptions<QuantizeRequest>();
  options.insert(options.end(),
                 {Bind({.name = "quant",
                        .value_name = "FORMAT",
                        .help = "The format of the blocks' linear weights; nf4 by default.",
                        .choices = {"nf4", "int8"}},
                       &QuantizeRequest::quant, FromText(ParseQuant)),
                  Bind({.name = "dtype",
                        .value_name = "DTYPE",
                        .help = "The type of all other weights; auto is as in `size`.",
                        .choices = {"auto", "bfloat16", "float16", "float32"}},
                       &QuantizeRequest::dtype, FromText(ParseDtypeOption)),
                  Bind({.name = "max_shard_size",
                        .type = OptionType::kQuantity,
                        .value_name = "SIZE",
                        .help = "Start a new file before one passes this; 5GB by default."},
                       &QuantizeRequest::max_shard_bytes, FromText(ParseFileSize)),
                  Bind({.name = "threads",
                        .type = OptionType::kInteger,
                        .value_name = "N",
                        .help = "One for each CPU by default."},
                       &QuantizeRequest::threads, Integer(1, kMaxThreads)),
                  Bind({.name = "dry_run",
                        .type = OptionType::kFlag,
                        .help = "Give the sizes, and write nothing."},
                       &QuantizeRequest::dry_run, ReadFlag)});
  return options;
}

boost::json::object ToJson(const QuantizeResult& result) {
  return {{"output", result.output},
          {"written", result.written},
          {"quant", QuantName(result.quant)},
          {"dtype", DtypeName(result.dtype)},
          {"quantized_weights", result.quantized_weights},
          {"input_bytes", result.input_bytes},
          {"weight_bytes", result.weight_bytes},
          {"buffer_bytes", result.buffer_bytes},
          {"metadata_bytes", result.metadata_bytes},
          {"files", ToJsonArray(result.files)},
          {"recipe", result.recipe},
          {"notes", ToJsonArray(result.notes)}};
}

report::Document QuantizeReport(const std::string& model, const QuantizeResult& result) {
  report::Document document = {.title = fmt::format("{} in {}", model, QuantName(result.quant))};
  document.Add(report::Paragraph{fmt::format("{} {}{}{}: {} in {}, and the rest in {}.",
                                             result.written ? "Wrote" : "Would write",
                                             FormatCount(std::ssize(result.files), "file"),
                                             result.output.empty() ? "" : " to ", result.output,
                                             FormatCount(result.quantized_weights, "linear weight"),
                                             QuantName(result.quant), DtypeName(result.dtype)),
                                 report::Tone::kGood});
  report::Table table = {.columns = {{"", report::Table::Align::kLeft}, {"Size"}, {"Bytes"}}};
  const auto add = [&](std::string label, int64_t bytes) {
    if (bytes > 0)
      table.rows.push_back({{std::move(label), FormatBytes(bytes), FormatCount(bytes)}});
  };
  add("Weights before", result.input_bytes);
  add("Weights after", result.weight_bytes);
  add("Buffers", result.buffer_bytes);
  add("bitsandbytes' metadata", result.metadata_bytes);
  document.Add(std::move(table));
  if (!result.notes.empty()) document.Add(report::List{result.notes});
  if (result.written) document.Add(report::Code{result.recipe});
  return document;
}

absl::StatusOr<Answer> AnswerQuantize(const Model* model, const QuantizeRequest& request,
                                      Environment& environment) {
  if (request.output.empty() && !request.dry_run)
    return BadInput("give the folder to write: --output FOLDER");
  ASSIGN_OR_RETURN(QuantizeResult written,
                   QuantizeCheckpoint(*model, request, environment.progress()));
  const auto result = std::make_shared<const QuantizeResult>(std::move(written));
  return Answer{
      .to_json = [result] { return ToJson(*result); },
      .to_document = [result, name = model->name()] { return QuantizeReport(name, *result); }};
}

}  // namespace

Question QuantizeQuestion() {
  return {{.name = "quantize",
           .summary = "Write a checkpoint in NF4 or INT8 that transformers loads",
           .slow = true},
          QuantizeOptions(),
          AnswerQuantize};
}

}  // namespace blockfit
