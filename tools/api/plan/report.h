// A plan for people, and the parts of it that other questions' reports share.

#ifndef BLOCKFIT_TOOLS_API_PLAN_REPORT_H_
#define BLOCKFIT_TOOLS_API_PLAN_REPORT_H_

#include <span>
#include <string>

#include "planner/plan/plan.h"
#include "planner/plan/result.h"
#include "tools/report/document.h"

namespace blockfit {

// The engine, the GPUs, their split and the formats.
std::string SetupLine(const PlanResult& plan);
// The summary, in the verdict's tone, then the set-up and any warnings.
void AddVerdict(const PlanResult& plan, report::Document& document);
report::MemoryBars::Bar MemoryBar(std::string label, const RankBudget& rank);
// A stacked bar and a sum for each pipeline stage.
void AddMemory(const PlanResult& plan, report::Document& document);
// For a pipeline, the bytes that each token puts on each link.
void AddLinks(const PlanResult& plan, report::Document& document);
void AddCapacityChart(const PlanResult& plan, std::span<const CapacityPoint> curve,
                      report::Document& document);
void AddAssumptions(const PlanResult& plan, report::Document& document);
void AddLaunch(const PlanResult& plan, report::Document& document);

report::Document PlanReport(const std::string& model_name, const PlanResult& plan,
                            std::span<const CapacityPoint> curve);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLAN_REPORT_H_
