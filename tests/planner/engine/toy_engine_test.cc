// A whole engine, with a budget line of its own, defined in this file alone. That it works in every
// question shows that nothing outside an engine's folder knows which engines there are.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_split.h"
#include "planner/engine/engine.h"
#include "planner/engine/launch.h"
#include "planner/plan/request.h"
#include "quant/base/units.h"
#include "tests/support/status.h"
#include "tools/api/command_line/arguments.h"
#include "tools/api/command_line/engine_command.h"
#include "tools/api/format.h"
#include "tools/api/place/question.h"
#include "tools/api/plan/question.h"
#include "tools/api/search/question.h"

namespace blockfit {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr BudgetTerm kScratchTerm = {"scratch", "Scratch pad", BudgetPart::kRuntime,
                                     /*modelled=*/true};

// It holds the blocks' weights and 2 GiB of scratch, and the rest of its share is cache.
class ToyReplica final : public Replica {
 public:
  ToyReplica(const Setup& setup, CacheKinds kinds)
      : Replica(setup, {}), paging_(std::move(kinds), /*page_tokens=*/8) {}

  const Paging& paging() const override { return paging_; }
  bool Extrapolates() const override { return false; }

  void Explain(std::span<const Stage> /*stages*/, PlanResult& result) const override {
    CommandWriter command({"toy", "run", ModelArgument(*setup().model, false)});
    command.Flag("--window", setup().settings.context);
    result.launch = std::move(command).Finish(setup());
  }

 private:
  void AddLines(Stage& stage) const override {
    const int64_t weights =
        (stage.end_block - stage.first_block) * setup().footprint.block(0).bytes;
    stage.Add({.term = &kScratchTerm, .bytes = 2 * kGiB, .band_bytes = kGiB / 4, .charged = true});
    stage.Add({.term = &kWeightsTerm, .bytes = weights, .charged = true});
  }

  int64_t BudgetBytes(const Stage& stage, double utilization) const override {
    return Share(stage.gpu->memory_bytes, utilization);
  }

  Paging paging_;
};

class ToyEngine final : public ServingEngine {
 public:
  ToyEngine()
      : ServingEngine({.title = "Toy"}, JsonDocument::Parse(R"({"commands": ["toy run"], "flags": [
            {"sets": "context", "names": ["--window"]},
            {"neutral": "is only a colour", "names": ["--colour"]}]})",
                                                            "toy")
                                            .value()) {}

  std::span<const EngineProfile> profiles() const override { return {&profile_, 1}; }

  absl::Status Resolve(Setup& setup) const override {
    setup.settings.utilization = 1;
    setup.settings.max_seqs = 1000;
    return SizeWeights({.quant = setup.request->quant}, setup);
  }

  absl::StatusOr<std::unique_ptr<Replica>> CreateReplica(const Setup& setup) const override {
    if (setup.settings.tp > 1) return absl::InvalidArgumentError("Toy has no tensor parallelism");
    ASSIGN_OR_RETURN(CacheKinds kinds, CacheKinds::Sort(*setup.inventory, {}));
    return std::make_unique<ToyReplica>(setup, std::move(kinds));
  }

 private:
  EngineProfile profile_ = {.from = {1}, .through = {1}, .settings = {"pp"}};
};

const EngineKind kToy = RegisterEngine("toy", []() -> const ServingEngine& {
  static const absl::NoDestructor<ToyEngine> kEngine;
  return *kEngine;
});

absl::StatusOr<Answer> Ask(const Question& question, std::string_view line) {
  ASSIGN_OR_RETURN(
      const auto words,
      WithoutEngineCommand(question.options(), std::vector<std::string>(absl::StrSplit(line, ' ')),
                           Environment()));
  ASSIGN_OR_RETURN(const Arguments arguments, ParseArguments("", "", question.options(), words));
  Environment environment(SourcePolicy::Sealed());
  return question.Ask(arguments.values.root(), environment);
}

// Llama-3.1-8B has 13.0 GiB in its blocks, and a request of 8,192 tokens takes 1 GiB.

TEST(ToyEngineTest, PlansAPastedLine) {
  ASSERT_OK_AND_ASSIGN(
      const Answer answer,
      Ask(PlanQuestion(), "--gpu 24.5GiB toy run llama-3.1-8b --window 8192 --colour red"));
  const boost::json::object plan = answer.to_json();
  EXPECT_EQ(plan.at("settings").at("engine"), EngineName({kToy, EngineVersion{1}}).c_str());
  EXPECT_EQ(plan.at("users"), 9);
  EXPECT_EQ(plan.at("launch_line"),
            "toy run meta-llama/Llama-3.1-8B-Instruct --window 8192 --colour red");
  EXPECT_THAT(Ask(PlanQuestion(), "--gpu h100 toy run llama-3.1-8b --max-seqs 4"),
              IsBadInput("Toy 1.0 has no setting like max-seqs"));
  EXPECT_THAT(Ask(PlanQuestion(), "--gpu h100 vllm serve llama-3.1-8b --window 8"),
              IsBadInput("Toy's flag"));
}

TEST(ToyEngineTest, ItsOwnLineIsInTheSumsTheBandAndEveryReport) {
  ASSERT_OK_AND_ASSIGN(
      const Answer answer,
      Ask(PlanQuestion(), "llama-3.1-8b --engine toy --gpu 24.1GiB --context 8K --users 9"));
  const boost::json::object plan = answer.to_json();
  const boost::json::value& rank = plan.at("ranks").at(0);
  EXPECT_EQ(
      ToJsonText(rank.at("lines").at(1)),
      R"({"name":"scratch","label":"Scratch pad","bytes":2147483648,"band_bytes":268435456,"modelled":true})");
  EXPECT_EQ(rank.at("runtime_bytes"), 2 * kGiB);
  EXPECT_EQ(plan.at("verdict"), "tight");  // The ninth user has 0.1 GiB to spare.
  for (const OutputFormat format :
       {OutputFormat::kText, OutputFormat::kMarkdown, OutputFormat::kHtml}) {
    EXPECT_THAT(Render(answer, format),
                AllOf(HasSubstr("Scratch pad"), HasSubstr("Runtime and graphs"),
                      HasSubstr("Toy 1.0.0"), HasSubstr("Shorten the context")));
  }
}

TEST(ToyEngineTest, IsSearched) {
  ASSERT_OK_AND_ASSIGN(
      const Answer answer,
      Ask(SearchQuestion(), "llama-3.1-8b --engine toy --gpu l4 --context 8K --users 20"));
  // Two L4s have 44 GiB. As replicas they serve 6 users each, and as a pipeline 26.
  const boost::json::value best = answer.to_json().at("results").at(0);
  EXPECT_EQ(best.at("gpus"), 2);
  EXPECT_EQ(best.at("pp"), 2);
  EXPECT_THAT(Render(answer, OutputFormat::kText), HasSubstr("toy run"));
}

TEST(ToyEngineTest, IsPlaced) {
  ASSERT_OK_AND_ASSIGN(
      const Answer answer,
      Ask(PlaceQuestion(), "llama-3.1-8b --engine toy --gpu 20GiB,8GiB --context 8K"));
  // Beside the scratch the cards have 18 and 6 GiB, so the blocks go three to one.
  EXPECT_THAT(ToJsonText(answer.to_json()), HasSubstr(R"("partition":[24,8])"));
  EXPECT_THAT(Render(answer, OutputFormat::kText), HasSubstr("Scratch pad"));
}

}  // namespace
}  // namespace blockfit
