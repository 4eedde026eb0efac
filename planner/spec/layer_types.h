// The kinds of layer that a schedule can choose between.

#ifndef BLOCKFIT_PLANNER_SPEC_LAYER_TYPES_H_
#define BLOCKFIT_PLANNER_SPEC_LAYER_TYPES_H_

#include <cstdint>

#include "quant/base/names.h"

namespace blockfit {

enum class LayerType : uint8_t {
  kFull,
  kSliding,
  kChunked,
  kCross,
  kCompressedSparse,
  kHeavilyCompressed,
  kRecurrent,
  kHybrid,  // Full attention beside a recurrent mixer.
  kNone,
};

// As transformers spells them in `layer_types`.
inline constexpr Named<LayerType> kLayerTypes[] = {
    {"full_attention", LayerType::kFull},
    {"sliding_attention", LayerType::kSliding},
    {"chunked_attention", LayerType::kChunked},
    {"cross_attention", LayerType::kCross},
    {"compressed_sparse_attention", LayerType::kCompressedSparse},
    {"heavily_compressed_attention", LayerType::kHeavilyCompressed},
    {"linear_attention", LayerType::kRecurrent},
    {"hybrid", LayerType::kHybrid},
    {"none", LayerType::kNone},
    {"attention", LayerType::kFull},
    {"deepseek_sparse_attention", LayerType::kFull},
    {"mamba", LayerType::kRecurrent},
    {"conv", LayerType::kRecurrent},
};

enum class MlpType : uint8_t { kDense, kSparse, kHashed, kNone };

inline constexpr Named<MlpType> kMlpTypes[] = {
    {"dense", MlpType::kDense}, {"sparse", MlpType::kSparse}, {"hash_moe", MlpType::kHashed},
    {"none", MlpType::kNone},   {"moe", MlpType::kSparse},    {"mlp", MlpType::kDense},
};

// Whether a layer has an indexer of its own, or reuses the choice of an earlier one.
enum class IndexerType : uint8_t { kOwn, kShared };

inline constexpr Named<IndexerType> kIndexerTypes[] = {{"full", IndexerType::kOwn},
                                                       {"shared", IndexerType::kShared}};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SPEC_LAYER_TYPES_H_
