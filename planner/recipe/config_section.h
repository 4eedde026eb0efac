// The part of a config.json that describes one model or tower.

#ifndef BLOCKFIT_PLANNER_RECIPE_CONFIG_SECTION_H_
#define BLOCKFIT_PLANNER_RECIPE_CONFIG_SECTION_H_

#include <cstddef>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "quant/base/json.h"

namespace blockfit::recipe {

// Follows a path such as "attn_config.kv_n_heads" or "factors.0". An empty one leads to `node`.
inline JsonNode AtPath(JsonNode node, std::string_view path) {
  for (const std::string_view step : absl::StrSplit(path, '.', absl::SkipEmpty())) {
    size_t index = 0;
    node = node.is_array() && absl::SimpleAtoi(step, &index) ? node[index] : node[step];
  }
  return node;
}

struct ConfigSection {
  JsonNode keys;
  JsonNode top;           // The whole config, which a recipe reaches as "top.KEY".
  bool inherits = false;  // The top level supplies the keys that the section lacks.
  bool open = false;      // Formulas may read any key, and not just those with a default.

  JsonNode operator[](std::string_view key) const {
    JsonNode value = keys[key];
    return !inherits || value.present() || value.is_null() ? value : top[key];
  }
};

// The section that holds the text model's keys, under any of the names in use. Omni models nest it
// twice. It is the absent `text_config` if there is none.
inline JsonNode FindTextSection(const JsonNode& config) {
  for (const std::string_view key : {"text_config", "llm_config", "language_config", "llm_cfg",
                                     "decoder_config", "thinker_config"}) {
    const JsonNode section = config[key];
    if (!section.is_object()) continue;
    const JsonNode inner = FindTextSection(section);
    return inner.is_object() ? inner : section;
  }
  return config["text_config"];
}

}  // namespace blockfit::recipe

#endif  // BLOCKFIT_PLANNER_RECIPE_CONFIG_SECTION_H_
