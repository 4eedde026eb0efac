#include "planner/plan/plan.h"

#include <cstdint>

#include "gtest/gtest.h"
#include "planner/ledger/ledger.h"
#include "planner/plan/request.h"
#include "planner/plan/result.h"
#include "tests/support/catalogue.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

// Full, sliding, recurrent and latent caches. The engine's reserved page may cost the last request.
TEST(LedgerOfAPlan, AdmitsThePlansUsers) {
  for (const auto* name :
       {"llama-3.1-8b", "gemma-2-9b", "gpt-oss-20b", "qwen3-next-80b-a3b", "deepseek-v3"}) {
    for (const EngineKind engine : {EngineKind::kVllm, EngineKind::kSglang}) {
      SCOPED_TRACE(testing::Message() << name << " on " << EngineKindName(engine));
      const PlanRequest request{
          .engine = {engine}, .gpu = CatalogueGpu("h200"), .gpus = 8, .lengths = {{8192, 1}}};
      ASSERT_OK_AND_ASSIGN(const PlanResult plan, Plan(PresetModel(name), request));
      ASSERT_OK_AND_ASSIGN(const auto ledger, Ledger::Create(plan));
      int64_t admitted = 0;
      while (ledger->Admit(8192).outcome == LedgerOutcome::kOk) ++admitted;
      EXPECT_GT(admitted, 0);
      EXPECT_LE(admitted, plan.users);
      EXPECT_GE(admitted, plan.users - 1);
    }
  }
}

}  // namespace
}  // namespace blockfit
