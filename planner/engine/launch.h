// Writes the command that starts an engine as planned.

#ifndef BLOCKFIT_PLANNER_ENGINE_LAUNCH_H_
#define BLOCKFIT_PLANNER_ENGINE_LAUNCH_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_join.h"
#include "fmt/format.h"
#include "planner/budget/launch_command.h"
#include "planner/engine/setup.h"

namespace blockfit {

class CommandWriter {
 public:
  // `program` includes the model, which ModelArgument gives.
  CommandWriter(std::initializer_list<std::string_view> program) {
    command_.arguments.reserve(24);
    for (const std::string_view word : program) Word(word);
  }

  void Word(std::string_view word) { command_.arguments.emplace_back(word); }
  void Words(const std::vector<std::string>& words) {
    for (const std::string& word : words) Word(word);
  }
  template <typename Value>
  void Flag(std::string_view name, const Value& value) {
    Word(name);
    command_.arguments.push_back(fmt::to_string(value));
  }
  template <typename Value>
  void Flag(std::string_view name, const std::optional<Value>& value) {
    if (value) Flag(name, *value);
  }
  // Only if it is above 1.
  void Size(std::string_view name, int64_t size) {
    if (size > 1) Flag(name, size);
  }
  void Partition(std::string_view variable, const std::vector<int64_t>& partition) {
    if (partition.size() > 1)
      command_.environment.emplace_back(variable, absl::StrJoin(partition, ","));
  }

  // Adds what the user's own line had: variables, neutral flags and the revision.
  LaunchCommand Finish(const Setup& setup) &&;

 private:
  LaunchCommand command_;
};

// The Hub id, or else the path that the model came from, or else "MODEL". It is "MODEL" too if the
// plan is of `other_weights`, which the engine cannot make from the model's as it loads.
std::string ModelArgument(const Model& model, bool other_weights);

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_ENGINE_LAUNCH_H_
