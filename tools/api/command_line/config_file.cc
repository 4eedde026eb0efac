#include "tools/api/command_line/config_file.h"

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "planner/engine/flag_table.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"

namespace blockfit {

absl::StatusOr<std::vector<std::string>> FlagsInConfigFile(const JsonNode& file,
                                                           const FlagTable& table) {
  if (!file.is_object()) return file.Error("expected lines such as `max-model-len: 8192`");
  ASSIGN_OR_RETURN(const auto members, file.Members());
  std::vector<std::string> words;
  for (const auto& [key, value] : members) {
    const std::string flag = absl::StrCat("--", key);
    const EngineFlag* const known = table.Find(flag);
    // An engine that is strict on its command line is not in its files.
    const std::string spelled(known == nullptr || known->name.ends_with('*') ? flag : known->name);
    if (!value.present()) return value.Error("it has no value, which the engine would refuse");
    if (value.is_bool()) {
      const std::string opposite = absl::StrCat("--no-", key);
      if (*value.Bool()) {
        words.push_back(spelled);
      } else if (table.Find(opposite) != nullptr) {
        words.push_back(opposite);
      }
    } else if (value.is_array()) {
      if (value.size() > 0) words.push_back(spelled);
      for (size_t i = 0; i < value.size(); ++i) {
        words.push_back(value[i].Text().value_or(value[i].Serialize()));
      }
    } else {
      words.push_back(absl::StrCat(spelled, "=", value.Text().value_or(value.Serialize())));
    }
  }
  return words;
}

}  // namespace blockfit
