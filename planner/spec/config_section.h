// The part of a config.json that describes one model or tower.

#ifndef BLOCKFIT_PLANNER_SPEC_CONFIG_SECTION_H_
#define BLOCKFIT_PLANNER_SPEC_CONFIG_SECTION_H_

#include <string_view>

#include "quant/base/json.h"

namespace blockfit {

struct ConfigSection {
  JsonNode keys;
  // Supplies the keys that `keys` lacks, where a text model's config is nested.
  JsonNode outer;

  JsonNode operator[](std::string_view key) const {
    JsonNode value = keys[key];
    return value.present() || value.is_null() || !outer.present() ? value : outer[key];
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

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_CONFIG_SECTION_H_
