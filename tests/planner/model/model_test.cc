#include "planner/model/model.h"

#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "quant/file/checkpoint.h"
#include "quant/layout/dtype.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

// A plain Llama config, beside a checkpoint with one large tensor of this name and type.
Model LlamaHolding(std::string name, Dtype dtype) {
  auto checkpoint = std::make_shared<Checkpoint>();
  checkpoint->tensors = {
      {.name = "model.norm.weight", .type = {.dtype = Dtype::kFloat16}, .bytes = 64},
      {.name = std::move(name), .type = {.dtype = dtype}, .bytes = 4096}};
  return Model::Create({.config = NamedText{"config.json", R"({"model_type": "llama"})"},
                        .checkpoint = checkpoint,
                        .notes = {"Only the cache was read."}})
      .value();
}

TEST(ModelTest, UndeclaredPackedWeightsAreNotTakenForBfloat16) {
  EXPECT_THAT(LlamaHolding("up_proj.qweight", Dtype::kInt32).stored_quantization(),
              FailsWith(absl::StatusCode::kUnimplemented, "packed integers"));
  EXPECT_FALSE(LlamaHolding("up_proj.weight", Dtype::kFloat16).is_quantized());
  EXPECT_FALSE(LlamaHolding("attn.bias", Dtype::kUint8).is_quantized());
}

TEST(ModelTest, TheSourcesNotesJoinTheInventorys) {
  const Model model = LlamaHolding("up_proj.weight", Dtype::kFloat16);
  EXPECT_THAT(model.inventory().value()->notes, ::testing::Contains("Only the cache was read."));
}

}  // namespace
}  // namespace blockfit
