// How transformers holds a family in memory, which is not always how checkpoints store it.

#ifndef BLOCKFIT_PLANNER_EXPORT_LOADER_H_
#define BLOCKFIT_PLANNER_EXPORT_LOADER_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/inventory/inventory.h"
#include "planner/inventory/traits.h"

namespace blockfit {

class Loader {
 public:
  // Unimplemented for a family that has no "loader".
  static absl::StatusOr<Loader> For(const Inventory& inventory);

  // The name in memory of what checkpoints call `stored`.
  std::string Rename(std::string stored) const;

  // "model.layers.7".
  std::string BlockModule(int index) const;
  // The modules that cover all but the blocks: "model.embed_tokens", "model.norm", "lm_head".
  const std::vector<std::string>& outer_modules() const { return outer_modules_; }

  // "AutoModelForCausalLM".
  const std::string& auto_class() const { return traits_.auto_class; }

  // Each is Unimplemented, with the reason, if the family cannot be treated so.
  absl::Status CheckQuantizable() const;  // By bitsandbytes.
  absl::Status CheckSpillable() const;    // By accelerate, to the host or the disk.
  // Also that its tensors in memory are just the stored ones, renamed and joined.
  absl::Status CheckFolderWritable() const;

 private:
  void AddOuterModule(const TensorSpec& tensor);

  LoaderTraits traits_;
  std::string model_type_;
  std::string block_prefix_;
  std::vector<std::string> outer_modules_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_EXPORT_LOADER_H_
