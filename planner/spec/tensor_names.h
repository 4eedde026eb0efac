// What a family's checkpoints call the modules and tensors of each part.

#ifndef BLOCKFIT_PLANNER_SPEC_TENSOR_NAMES_H_
#define BLOCKFIT_PLANNER_SPEC_TENSOR_NAMES_H_

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"

namespace blockfit {

// A slot is the usual name of a module ("self_attn") or of something within one
// ("self_attn.q_proj"). A family lists only the slots that it names otherwise.
class TensorNames {
 public:
  void Set(std::string_view slot, std::string_view name) { names_[slot] = name; }

  std::string_view Get(std::string_view slot, std::string_view usual) const {
    const auto found = names_.find(slot);
    return found == names_.end() ? usual : found->second;
  }

 private:
  absl::flat_hash_map<std::string, std::string> names_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_TENSOR_NAMES_H_
