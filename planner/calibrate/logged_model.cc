#include "planner/calibrate/logged_model.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "fmt/format.h"
#include "planner/calibrate/calibrate.h"
#include "planner/calibrate/startup_log.h"
#include "planner/model/model.h"
#include "planner/spec/family.h"
#include "quant/base/errors.h"
#include "quant/base/json.h"
#include "quant/base/text.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

// In published logs, the weights are within 4% of the prediction, and nearly all within 1%.
constexpr double kUsualError = 0.05;
constexpr double kErrorUnderAnotherName = 0.01;
constexpr double kWeightRounding = 0.05 * kGiB;

// The model's own name within a Hub id, a path or a URL. It leaves out a URL's secrets.
std::string_view LastName(std::string_view place) {
  place = place.substr(0, std::min(place.find_first_of("?#"), place.find("/snapshots/")));
  while (place.ends_with('/')) place.remove_suffix(1);
  place.remove_prefix(place.find_last_of("/@") + 1);
  // The Hub's cache has folders such as "models--org--name".
  return place.substr(absl::StrContains(place, "--") ? place.rfind("--") + 2 : 0);
}

// The runs of letters in `name`, in lower case: "qwen", "b" and "instruct" for "Qwen3-8B-Instruct".
std::vector<std::string> LettersIn(std::string_view name) {
  std::string text = absl::AsciiStrToLower(name);
  std::ranges::replace_if(text, [](unsigned char c) { return !absl::ascii_isalpha(c); }, ' ');
  return absl::StrSplit(text, ' ', absl::SkipEmpty());
}

// "qwen" for "qwen3_moe".
std::string Maker(std::string_view model_type) {
  const std::vector<std::string> words = LettersIn(model_type);
  return words.empty() ? std::string(model_type) : words.front();
}

// All that the model is called, in lower case.
std::string NamesOf(const Model& model) {
  std::string names = absl::StrCat(model.name(), " ", model.hub_id(), " ", model.model_type());
  const auto config = JsonDocument::Parse(model.config().value_or(NamedText()).text, "");
  if (config.ok()) {
    absl::StrAppend(&names, config->root()["architectures"].Serialize(),
                    config->root()["text_config"]["model_type"].Serialize());
  }
  return absl::AsciiStrToLower(names);
}

// Whether the log's name and architecture mention known families, and none of them is the model's.
bool NamesAnotherFamily(const Model& model, const StartupLog& log) {
  const std::string logged = absl::StrCat(LastName(log.model), " ",
                                          log.architecture.substr(0, log.architecture.find("For")));
  if (absl::StrContainsIgnoreCase(logged, Maker(model.model_type()))) return false;
  const std::vector<std::string> words = LettersIn(logged);
  const std::string names = NamesOf(model);
  bool another = false;
  for (const FamilyCatalog families; const std::string_view type : families.ModelTypes()) {
    const std::string maker = Maker(type);
    if (std::ranges::count(words, maker) == 0) continue;
    if (absl::StrContains(names, maker)) return false;
    another = true;
  }
  return another;
}

// A name without a number, such as "model", is too common to count.
bool NamesThisModel(const Model& model, const StartupLog& log) {
  const std::string_view name = LastName(log.model);
  return name.find_first_of("0123456789") != std::string_view::npos &&
         (absl::EqualsIgnoreCase(name, LastName(model.hub_id())) ||
          absl::EqualsIgnoreCase(name, LastName(model.name())));
}

std::string LoggedLabel(const StartupLog& log) {
  if (log.model.empty()) return log.architecture.empty() ? "a model" : Abbreviate(log.architecture);
  return fmt::format("'{}'", Abbreviate(LastName(log.model)));
}

}  // namespace

absl::Status CheckLoggedName(const Model& model, const StartupLog& log) {
  // A folder may be called anything, so there the weights have the last word.
  const bool hub_id = std::ranges::count(log.model, '/') == 1 && !log.model.starts_with('/') &&
                      !log.model.starts_with('.');
  const bool weighed = std::ranges::any_of(
      log.stages, [](const auto& stage) { return stage.second.weight_bytes.has_value(); });
  if ((weighed && !hub_id) || !NamesAnotherFamily(model, log)) return absl::OkStatus();
  return BadInput("the log is of {}, not of {}: name the model that was served", LoggedLabel(log),
                  model.name());
}

absl::Status CheckLoggedFigures(const Model& model, const StartupLog& log,
                                std::span<const CalibrationTerm> comparisons) {
  if (NamesThisModel(model, log)) return absl::OkStatus();
  const double most = NamesAnotherFamily(model, log) ? kErrorUnderAnotherName : kUsualError;
  for (const CalibrationTerm& row : comparisons) {
    std::string difference;
    if (row.term == "weight_bytes" &&
        std::abs(row.observed - row.predicted) > most * row.predicted + kWeightRounding) {
      difference = fmt::format("{:.2f} GiB of weights where {:.2f} GiB are predicted",
                               row.observed / kGiB, row.predicted / kGiB);
    }
    // The logged concurrency has two decimals.
    if (row.unit != CalibrationTerm::Unit::kBytes && &row == &comparisons.back() &&
        std::abs(row.observed - row.calibrated) > kUsualError * row.calibrated + 0.01) {
      difference = fmt::format("a cache that holds {:.0f}% of the tokens predicted for its size",
                               100 * row.observed / std::max(row.calibrated, 0.01));
    }
    if (difference.empty()) continue;
    return BadInput(
        "the log is of {} with {}, so it does not seem to be of {}: check the model, its formats "
        "and the parallelism. If they are right, name the model as the log does",
        LoggedLabel(log), difference, model.name());
  }
  return absl::OkStatus();
}

}  // namespace blockfit
