#include "tools/api/environment.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "planner/model/model.h"
#include "planner/source/source.h"
#include "quant/base/errors.h"
#include "quant/base/file.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "tools/api/option.h"

namespace blockfit {

absl::StatusOr<Model> Environment::LoadModel(const JsonNode& request) {
  SourceOptions options{.policy = policy_};
  ASSIGN_OR_RETURN(options.revision, request["revision"].StringOr(""));
  ASSIGN_OR_RETURN(options.family_files, ReadStrings(request["family"]));
  ASSIGN_OR_RETURN(options.headers, request["headers"].BoolOr(false));
  const JsonNode model = request["model"];
  if (model.is_object()) return blockfit::LoadModel(model.Serialize(), options);
  if (!model.is_string()) return model.Error("give a preset, a config, a checkpoint or a Hub id");
  return blockfit::LoadModel(*model.String(), options);
}

absl::StatusOr<JsonDocument> Environment::ReadJson(const JsonNode& option) const {
  if (option.is_object() || option.is_array()) return JsonDocument(option);
  ASSIGN_OR_RETURN(NamedText file, ReadPath(option));
  return JsonDocument::Parse(file.text, std::move(file.name));
}

absl::StatusOr<NamedText> Environment::ReadText(const JsonNode& option) const {
  NamedText file;
  if (option.is_object()) {
    RETURN_IF_ERROR(option.CheckKeys({"text"}));
    file.name = option.Path();
    ASSIGN_OR_RETURN(file.text, option["text"].String());
  } else {
    ASSIGN_OR_RETURN(file, ReadPath(option));
  }
  const absl::StatusOr<std::string_view> text = Utf8Text(file.text);
  if (!text.ok()) return WithContext(file.name, text.status());
  return NamedText{.name = file.name, .text = std::string(*text)};
}

absl::StatusOr<std::string> Environment::LocalPath(const JsonNode& option) const {
  ASSIGN_OR_RETURN(const std::string_view path, option.String());
  if (!(path == "-" ? policy_.standard_input : policy_.local_files)) {
    return option.Error("files cannot be named here; send the content itself",
                        absl::StatusCode::kPermissionDenied);
  }
  if (path.empty() || absl::StrContains(path, '\0')) return option.Error("expected a path");
  return std::string(path);
}

absl::StatusOr<NamedText> Environment::ReadPath(const JsonNode& option) const {
  ASSIGN_OR_RETURN(const std::string path, LocalPath(option));
  ASSIGN_OR_RETURN(std::string text, ReadFile(path));
  return NamedText{.name = path == "-" ? "standard input" : path, .text = std::move(text)};
}

}  // namespace blockfit
