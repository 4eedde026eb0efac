// How transformers holds a family in memory, which is not always how checkpoints store it.

#ifndef BLOCKFIT_PLANNER_EXPORT_LOADER_H_
#define BLOCKFIT_PLANNER_EXPORT_LOADER_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/inventory/inventory.h"

namespace blockfit {

// One entry of configs/loaders/transformers.json.
class Loader {
 public:
  // Unimplemented for a family that the file does not list.
  static absl::StatusOr<Loader> For(const Inventory& inventory);

  // The name in memory of what checkpoints call `stored`.
  std::string Rename(std::string stored) const;

  // "model.layers.7".
  std::string BlockModule(int index) const;
  // The modules that cover all but the blocks: "model.embed_tokens", "model.norm", "lm_head".
  const std::vector<std::string>& outer_modules() const { return outer_modules_; }

  // "AutoModelForCausalLM".
  const std::string& auto_class() const { return auto_class_; }

  // Each is Unimplemented, with the reason, if the family cannot be treated so.
  absl::Status CheckQuantizable() const;  // By bitsandbytes.
  absl::Status CheckSpillable() const;    // By accelerate, to the host or the disk.
  // Also that its tensors in memory are just the stored ones, renamed and joined.
  absl::Status CheckFolderWritable() const;

 private:
  void AddOuterModule(const TensorSpec& tensor);

  // Applied in order. A pattern that starts with '^' matches only at the start of a name.
  std::vector<std::pair<std::string, std::string>> renames_;
  std::string model_type_;
  std::string block_prefix_;
  std::vector<std::string> outer_modules_;
  std::string auto_class_;
  std::string cannot_quantize_;
  std::string cannot_offload_;
  std::string cannot_rebuild_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_EXPORT_LOADER_H_
