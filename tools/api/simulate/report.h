// A simulation, as JSON and for people.

#ifndef BLOCKFIT_TOOLS_API_SIMULATE_REPORT_H_
#define BLOCKFIT_TOOLS_API_SIMULATE_REPORT_H_

#include <string>

#include "boost/json.hpp"
#include "planner/plan/result.h"
#include "planner/simulate/tallies.h"
#include "tools/report/document.h"

namespace blockfit {

struct SimulatedRun {
  std::string Summary() const;
  // Why `--check` fails; empty if it passes.
  std::string Failure() const;
  boost::json::object Json() const;
  boost::json::array Timeline() const;
  report::Document Report() const;

  std::string model_name;
  PlanResult plan;  // It has a speed.
  Simulation simulation;
  std::string doubt;  // PreparedPlan::Doubt.
};

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_SIMULATE_REPORT_H_
