// The words for tensors' roles and kinds, and for towers, in reports and in family files.

#ifndef BLOCKFIT_PLANNER_INVENTORY_TENSOR_VOCABULARY_H_
#define BLOCKFIT_PLANNER_INVENTORY_TENSOR_VOCABULARY_H_

#include "planner/inventory/inventory.h"
#include "quant/base/names.h"

namespace blockfit {

inline constexpr Named<TensorRole> kTensorRoles[] = {
    {"embedding", TensorRole::kEmbedding},
    {"position_embedding", TensorRole::kPositionEmbedding},
    {"head", TensorRole::kHead},
    {"norm", TensorRole::kNorm},
    {"attention", TensorRole::kAttention},
    {"indexer", TensorRole::kIndexer},
    {"recurrent", TensorRole::kRecurrent},
    {"mlp", TensorRole::kMlp},
    {"router", TensorRole::kRouter},
    {"routed_expert", TensorRole::kRoutedExpert},
    {"shared_expert", TensorRole::kSharedExpert},
    {"other", TensorRole::kOther},
};

inline constexpr Named<TensorKind> kTensorKinds[] = {
    {"linear", TensorKind::kLinear},
    {"bias", TensorKind::kBias},
    {"parameter", TensorKind::kParameter},
    {"buffer", TensorKind::kBuffer},
};

inline constexpr Named<TowerKind> kTowerKinds[] = {
    {"vision", TowerKind::kVision},
    {"audio", TowerKind::kAudio},
    {"encoder", TowerKind::kText},
    {"generator", TowerKind::kGenerator},
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_INVENTORY_TENSOR_VOCABULARY_H_
