#include "tools/capi/blockfit.h"

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/ledger/ledger.h"
#include "planner/model/model.h"
#include "quant/base/errors.h"
#include "quant/base/json.h"
#include "quant/base/names.h"
#include "quant/base/secrets.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/base/version.h"
#include "tools/api/format.h"
#include "tools/api/in_process/in_process.h"
#include "tools/api/question.h"
#include "tools/api/questions.h"

// NOLINTBEGIN(readability-identifier-naming): the header's names.
struct blockfit_model {
  blockfit::Model model;
};
struct blockfit_answer {
  blockfit::Answer answer;
};
struct blockfit_ledger {
  std::unique_ptr<blockfit::Ledger> ledger;
};
// NOLINTEND(readability-identifier-naming)

namespace blockfit {
namespace {

constexpr blockfit_ledger_outcome ToC(LedgerOutcome outcome) {
  return static_cast<blockfit_ledger_outcome>(outcome);
}
static_assert(ToC(LedgerOutcome::kOk) == BLOCKFIT_LEDGER_OK &&
              ToC(LedgerOutcome::kCacheFull) == BLOCKFIT_LEDGER_CACHE_FULL &&
              ToC(LedgerOutcome::kSequenceLimit) == BLOCKFIT_LEDGER_SEQUENCE_LIMIT &&
              ToC(LedgerOutcome::kBadLength) == BLOCKFIT_LEDGER_BAD_LENGTH &&
              ToC(LedgerOutcome::kUnknownTicket) == BLOCKFIT_LEDGER_UNKNOWN_TICKET);

thread_local std::string last_error;

blockfit_status Fail(blockfit_status status, std::string_view cause) noexcept {
  try {
    last_error = ValidUtf8(WithoutSecrets(cause));
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // Short enough to need none.
  }
  return status;
}

// The border that no exception crosses. `make` returns an absl::StatusOr<T*>.
template <typename T, typename Make>
blockfit_status Produce(T** output, const Make& make) noexcept {
  if (output == nullptr) return Fail(BLOCKFIT_BAD_INPUT, "the output is NULL");
  *output = nullptr;
  try {
    const absl::StatusOr<T*> made = make();
    if (!made.ok()) {
      return Fail(IsEnvironmentFailure(made.status()) ? BLOCKFIT_FAILED : BLOCKFIT_BAD_INPUT,
                  made.status().message());
    }
    *output = *made;
  } catch (const std::exception& error) {
    return Fail(BLOCKFIT_FAILED, error.what());
  }
  last_error.clear();
  return BLOCKFIT_OK;
}

absl::StatusOr<blockfit_ledger*> NewLedger(const JsonDocument& plan, int64_t pages) {
  LedgerOptions options;
  if (pages != 0) options.pages = pages;
  ASSIGN_OR_RETURN(auto made, LedgerOf(plan.root(), options));
  return new blockfit_ledger{std::move(made)};
}

std::string_view ObjectOrEmpty(const char* json) { return json == nullptr ? "{}" : json; }

}  // namespace
}  // namespace blockfit

using blockfit::BadInput;
using blockfit::ObjectOrEmpty;
using blockfit::Produce;
using blockfit::ToC;

int blockfit_abi_version() { return BLOCKFIT_ABI_VERSION; }

const char* blockfit_version() {
  return blockfit::kVersion.data();  // NOLINT(bugprone-suspicious-stringview-data-usage): a literal
}

const char* blockfit_last_error() { return blockfit::last_error.c_str(); }

blockfit_status blockfit_model_load(const char* name, const char* options, blockfit_model** model) {
  return Produce(model, [&]() -> absl::StatusOr<blockfit_model*> {
    if (name == nullptr) return BadInput("the model's name is NULL");
    ASSIGN_OR_RETURN(auto loaded, blockfit::LoadNamedModel(name, ObjectOrEmpty(options)));
    return new blockfit_model{std::move(loaded)};
  });
}

void blockfit_model_free(blockfit_model* model) { delete model; }

blockfit_status blockfit_ask(const char* question, const blockfit_model* model, const char* request,
                             blockfit_answer** answer) {
  return Produce(answer, [&]() -> absl::StatusOr<blockfit_answer*> {
    if (question == nullptr) return BadInput("the question is NULL");
    ASSIGN_OR_RETURN(const auto* found, blockfit::FindQuestion(question));
    ASSIGN_OR_RETURN(auto given, blockfit::AskInProcess(*found, model ? &model->model : nullptr,
                                                        ObjectOrEmpty(request)));
    return new blockfit_answer{std::move(given)};
  });
}

void blockfit_answer_free(blockfit_answer* answer) { delete answer; }

bool blockfit_answer_passes(const blockfit_answer* answer) {
  return answer != nullptr && answer->answer.check_failure.empty();
}

blockfit_status blockfit_answer_render(const blockfit_answer* answer, const char* format,
                                       char** text) {
  return Produce(text, [&]() -> absl::StatusOr<char*> {
    if (answer == nullptr || format == nullptr) return BadInput("the answer or format is NULL");
    ASSIGN_OR_RETURN(const auto form, ParseName(blockfit::kOutputFormats, "format", format));
    char* copy = strdup(Render(answer->answer, form).c_str());
    if (copy == nullptr) return absl::ResourceExhaustedError("out of memory");
    return copy;
  });
}

void blockfit_text_free(char* text) { std::free(text); }

blockfit_status blockfit_ledger_create(const blockfit_answer* plan, int64_t pages,
                                       blockfit_ledger** ledger) {
  return Produce(ledger, [&]() -> absl::StatusOr<blockfit_ledger*> {
    if (plan == nullptr) return BadInput("the plan is NULL");
    return blockfit::NewLedger(blockfit::JsonDocument(plan->answer.to_json(), "plan"), pages);
  });
}

blockfit_status blockfit_ledger_from_json(const char* plan, int64_t pages,
                                          blockfit_ledger** ledger) {
  return Produce(ledger, [&]() -> absl::StatusOr<blockfit_ledger*> {
    if (plan == nullptr) return BadInput("the plan is NULL");
    ASSIGN_OR_RETURN(const auto json, blockfit::JsonDocument::Parse(plan, "plan"));
    return blockfit::NewLedger(json, pages);
  });
}

void blockfit_ledger_free(blockfit_ledger* ledger) { delete ledger; }

blockfit_ledger_outcome blockfit_ledger_admit(blockfit_ledger* ledger, int64_t tokens,
                                              blockfit_ticket* ticket) {
  return blockfit_ledger_admit_with_prefix(ledger, tokens, 0, 0, ticket);
}

blockfit_ledger_outcome blockfit_ledger_admit_with_prefix(blockfit_ledger* ledger, int64_t tokens,
                                                          uint64_t prefix_id, int64_t prefix_tokens,
                                                          blockfit_ticket* ticket) {
  const blockfit::Admission admission = ledger->ledger->Admit(tokens, {prefix_id, prefix_tokens});
  *ticket = admission.ticket;
  return ToC(admission.outcome);
}

blockfit_ledger_outcome blockfit_ledger_grow(blockfit_ledger* ledger, blockfit_ticket ticket,
                                             int64_t total_tokens) {
  return ToC(ledger->ledger->Grow(ticket, total_tokens));
}

blockfit_ledger_outcome blockfit_ledger_release(blockfit_ledger* ledger, blockfit_ticket ticket) {
  return ToC(ledger->ledger->Release(ticket));
}

blockfit_ledger_usage blockfit_ledger_get_usage(const blockfit_ledger* ledger) {
  const blockfit::LedgerUsage usage = ledger->ledger->Usage();
  return {usage.pages, usage.used_pages, usage.max_requests, usage.requests};
}
