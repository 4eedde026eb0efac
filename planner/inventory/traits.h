// What engines and loaders need to know of a family, beyond its tensors. A child family inherits
// it.

#ifndef BLOCKFIT_PLANNER_INVENTORY_TRAITS_H_
#define BLOCKFIT_PLANNER_INVENTORY_TRAITS_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace blockfit {

// Family files set these, and engine profiles name the ones that they act on.
inline constexpr std::string_view kTraits[] = {
    // Its activations exceed the range of float16.
    "overflows_float16",
    // Its model class builds the embedding and the head on every pipeline stage.
    "unstaged_tables",
    // The same, but only in the older versions of an engine.
    "late_staged_tables",
    // Its sliding layers get a pool of their own, even in engines that make that an exception.
    "sliding_pool",
    // Its routers compute in float32.
    "float32_router",
    // Its rotary tables are kept in float32.
    "float32_rotary",
    // Its attention is built without the engine's cache settings.
    "plain_cache",
    // Some engines cache its keys and values, and not the latents that they come from.
    "expanded_latents",
    // Its shared experts are split over ranks even where the ranks take turns by token.
    "split_shared_experts",
    // transformers has no plan for splitting its MLPs over ranks.
    "unplanned_mlps",
    // No position passes the count of tokens, so its rotary table need not allow for long videos.
    "short_positions",
    // One of its blocks can be served alone, as in a Petals swarm.
    "swarm_block",
};

// How transformers holds a family in memory, which is not always how checkpoints store it.
struct LoaderTraits {
  std::string auto_class;
  // Applied in order. A pattern that starts with '^' matches only at the start of a name.
  std::vector<std::pair<std::string, std::string>> renames;
  // Each is the reason why not, or empty if it can be done.
  std::string cannot_quantize;
  std::string cannot_offload;
  std::string cannot_rebuild;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_INVENTORY_TRAITS_H_
