// A plan's speed, as JSON and for people.

#ifndef BLOCKFIT_TOOLS_API_PLAN_SPEED_H_
#define BLOCKFIT_TOOLS_API_PLAN_SPEED_H_

#include <string>

#include "boost/json.hpp"
#include "planner/plan/result.h"
#include "tools/report/document.h"

namespace blockfit {

// Null for a plan that has no speed.
boost::json::value SpeedJson(const PlanResult& plan);

// "50 users", or "5 requests a second".
std::string DescribeLoad(const PlanResult& plan);

// These need a plan that has a speed.
// "First token in 157 ms, then 15.1 ms a token; 2,050 tokens a second. Bandwidth sets the speed."
std::string SpeedSentence(const PlanResult& plan);
// Why its speed is not sure to serve: "the mean time per token is 66 ms, and the limit 20 ms".
std::string SpeedShortfall(const PlanResult& plan);

// Adds nothing for a plan that has no speed.
void AddSpeedTable(const PlanResult& plan, report::Document& document);

}  // namespace blockfit

#endif  // BLOCKFIT_TOOLS_API_PLAN_SPEED_H_
