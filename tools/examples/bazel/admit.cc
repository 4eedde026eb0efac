// Plans Llama-3.1-8B on an H100, and admits requests until its cache is full.

#include <iostream>

#include "absl/status/status.h"
#include "planner/hardware/catalogue.h"
#include "planner/ledger/ledger.h"
#include "planner/model/model.h"
#include "planner/plan/plan.h"
#include "planner/spec/presets.h"

namespace {

absl::Status Run() {
  const auto model = blockfit::Model::FromConfig(blockfit::FindPreset("llama-3.1-8b")->config);
  if (!model.ok()) return model.status();
  const auto gpu = blockfit::GpuCatalogue::BuiltIn().Find("h100");
  if (!gpu.ok()) return gpu.status();

  const auto plan = blockfit::Plan(*model, {.gpu = *gpu, .context = 8192});
  if (!plan.ok()) return plan.status();
  const auto ledger = blockfit::Ledger::Create(*plan);
  if (!ledger.ok()) return ledger.status();

  int admitted = 0;
  while ((*ledger)->Admit(8192).outcome == blockfit::LedgerOutcome::kOk) ++admitted;
  std::cout << "planned " << plan->users << " users, admitted " << admitted << '\n';
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
