// The one place where YAML is read.

#ifndef BLOCKFIT_QUANT_BASE_YAML_H_
#define BLOCKFIT_QUANT_BASE_YAML_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "quant/base/json.h"

namespace blockfit {

// The first document of `text`, with its aliases written out and its plain scalars typed as PyYAML
// types them. `name` stands for the text in errors.
absl::StatusOr<JsonDocument> ParseYaml(std::string_view text, std::string name);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_BASE_YAML_H_
