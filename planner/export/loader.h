// How transformers holds a family in memory, which is not always how checkpoints store it.

#ifndef BLOCKFIT_PLANNER_EXPORT_LOADER_H_
#define BLOCKFIT_PLANNER_EXPORT_LOADER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/inventory/inventory.h"

namespace blockfit {

// One entry of configs/loaders/transformers.json.
class Loader {
 public:
  // Unimplemented for a family that the file does not list.
  static absl::StatusOr<Loader> For(const Inventory& inventory);

  // The name in memory of what checkpoints call `stored`.
  [[nodiscard]] std::string Rename(std::string stored) const;

  // "model.layers.7".
  [[nodiscard]] std::string BlockModule(int index) const;
  // The modules that cover all but the blocks: "model.embed_tokens", "model.norm", "lm_head".
  [[nodiscard]] const std::vector<std::string>& outer_modules() const { return outer_modules_; }

  // "AutoModelForCausalLM".
  [[nodiscard]] const std::string& auto_class() const { return auto_class_; }
  // Why bitsandbytes cannot run the family's linear layers; empty if it can.
  [[nodiscard]] const std::string& cannot_quantize() const { return cannot_quantize_; }
  // Why its blocks cannot run from an offload folder; empty if they can.
  [[nodiscard]] const std::string& cannot_offload() const { return cannot_offload_; }

 private:
  void AddOuterModule(const TensorSpec& tensor);

  // Applied in order. A pattern that starts with '^' matches only at the start of a name.
  std::vector<std::pair<std::string, std::string>> renames_;
  std::string block_prefix_;
  std::vector<std::string> outer_modules_;
  std::string auto_class_;
  std::string cannot_quantize_;
  std::string cannot_offload_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_EXPORT_LOADER_H_
