// The options of every question that writes a folder, for a request with `output` and `force`.

#ifndef BLOCKFIT_TOOLS_API_QUANTIZE_OUTPUT_OPTIONS_H_
#define BLOCKFIT_TOOLS_API_QUANTIZE_OUTPUT_OPTIONS_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quant/base/json.h"
#include "tools/api/environment.h"
#include "tools/api/option.h"
#include "tools/api/option_spec.h"

namespace blockfit {

template <typename Request>
Options<Request> OutputFolderOptions() {
  return {
      {{.name = "output",
        .value_name = "FOLDER",
        .help = "The folder to write. It appears whole or not at all.",
        .aliases = {"-o", "--out"},
        .positional = true},
       [](const JsonNode& value, Environment& environment, Request& request) {
         const absl::StatusOr<std::string> path = environment.LocalPath(value);
         if (path.ok()) request.output = *path;
         return path.status();
       }},
      Bind({.name = "force",
            .type = OptionType::kFlag,
            .help = "Replace FOLDER if it holds an earlier output and nothing else."},
           &Request::force, ReadFlag),
  };
}

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_QUANTIZE_OUTPUT_OPTIONS_H_
