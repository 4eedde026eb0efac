#include "tools/api/offload/question.h"

#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "boost/json.hpp"
#include "fmt/format.h"
#include "planner/export/device_map.h"
#include "planner/export/offload.h"
#include "planner/model/model.h"
#include "quant/base/errors.h"
#include "quant/base/json.h"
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

// A bare device map, or `place`'s answer, which also says what the map was sized for.
absl::Status ReadMapOption(const JsonNode& value, Environment& environment,
                           OffloadRequest& request) {
  ASSIGN_OR_RETURN(const JsonDocument document, environment.ReadJson(value));
  request.device_map_file = value.String().value_or("");
  const JsonNode root = document.root();
  const bool answer = root["device_map"].present() || root["verdict"].present();
  ASSIGN_OR_RETURN(request.device_map, ReadDeviceMap(answer ? root["device_map"] : root));
  if (answer && root["dtype"].present()) {
    ASSIGN_OR_RETURN(request.dtype, root["dtype"].Parse(ParseDtypeOption));
  }
  if (answer && root["quant"].present()) {
    ASSIGN_OR_RETURN(request.quant, root["quant"].Parse(ParseQuant));
  }
  return absl::OkStatus();
}

Options<OffloadRequest> OffloadOptions() {
  Options<OffloadRequest> options = OutputFolderOptions<OffloadRequest>();
  options.insert(
      options.end(),
      {{{.name = "device_map",
         .type = OptionType::kJsonFile,
         .value_name = "FILE",
         .help = "The JSON answer of `place --disk SIZE`, or an accelerate device_map."},
        ReadMapOption},
       Bind({.name = "dtype",
             .value_name = "DTYPE",
             .help =
                 "Cast the weights; by default the type that FILE names, or else the stored one.",
             .choices = {"auto", "bfloat16", "float16", "float32"}},
            &OffloadRequest::dtype, FromText(ParseDtypeOption)),
       Bind({.name = "quant",
             .value_name = "FORMAT",
             .help = "How the model will be loaded. transformers rejects int8 and nf4 with disk "
                     "entries."},
            &OffloadRequest::quant, FromText(ParseQuant))});
  return options;
}

report::Document OffloadReport(const std::string& model, const OffloadResult& result) {
  report::Document document = {.title = model + " offloaded"};
  document.Add(report::Paragraph{
      fmt::format("Wrote {} ({}) to {}. Load the model like this:",
                  FormatCount(result.tensors, "tensor"), FormatBytes(result.bytes), result.output),
      report::Tone::kGood});
  document.Add(report::Code{result.recipe});
  if (!result.notes.empty()) document.Add(report::List{result.notes});
  return document;
}

absl::StatusOr<Answer> AnswerOffload(const Model* model, const OffloadRequest& request,
                                     Environment& environment) {
  if (request.device_map.empty())
    return BadInput("give a device map that is not empty: --device-map FILE");
  if (request.output.empty()) return BadInput("give the folder to write: --output FOLDER");
  ASSIGN_OR_RETURN(OffloadResult written, Offload(*model, request, environment.progress()));
  const auto result = std::make_shared<const OffloadResult>(std::move(written));
  return Answer{
      .to_json =
          [result] {
            return boost::json::object{
                {"output", result->output},   {"dtype", DtypeName(result->dtype)},
                {"tensors", result->tensors}, {"bytes", result->bytes},
                {"recipe", result->recipe},   {"notes", ToJsonArray(result->notes)}};
          },
      .to_document = [result, name = model->name()] { return OffloadReport(name, *result); }};
}

}  // namespace

Question OffloadQuestion() {
  return {{.name = "offload",
           .summary = "Write the blocks that a device map puts on disk, for accelerate",
           .slow = true},
          OffloadOptions(),
          AnswerOffload};
}

}  // namespace blockfit
