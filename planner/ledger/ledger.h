// Admission control for one replica's cache.

#ifndef BLOCKFIT_PLANNER_LEDGER_LEDGER_H_
#define BLOCKFIT_PLANNER_LEDGER_LEDGER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"

namespace blockfit {

struct PlanResult;

// What a call on a Ledger did. Anything but kOk leaves the ledger unchanged.
// This is not an absl::Status because a status with a message allocates.
enum class LedgerOutcome : uint8_t {
  kOk = 0,
  kCacheFull = 1,      // Too few free pages. Try again after a release.
  kSequenceLimit = 2,  // The engine runs no more requests at once. Likewise.
  kBadLength = 3,      // No release would help: see Admit and Grow.
  kUnknownTicket = 4,  // Released already, or not issued by this ledger.
};

// "ok", "cache_full", "sequence_limit", "bad_length" or "unknown_ticket".
std::string_view LedgerOutcomeName(LedgerOutcome outcome);

// Names an admitted request. Zero never does.
using Ticket = uint64_t;

// The start of a prompt that other requests have too, such as a system prompt.
struct Prefix {
  uint64_t id = 0;  // The caller's name for those tokens, such as their hash.
  int64_t tokens = 0;
};

struct Admission {
  LedgerOutcome outcome = LedgerOutcome::kOk;
  Ticket ticket = 0;  // Zero unless the outcome is kOk.
};

// The ledger at one instant.
struct LedgerUsage {
  int64_t pages = 0;
  int64_t used_pages = 0;
  int64_t max_requests = 0;
  int64_t requests = 0;
};

struct LedgerOptions {
  // The pages that the running engine reports (vLLM's `num_gpu_blocks`), in
  // place of the number that the plan predicts.
  std::optional<int64_t> pages;
};

// Counts the cache pages that the requests of one replica hold. A request is
// charged the most that the engine can hold for its length, in every cache
// group: sliding layers stop growing at their window, and recurrent layers
// take one state whatever the length. What windows hold of the batches in
// flight is charged only up to those batches' size, since all requests share them.
//
// All methods are thread-safe, and none but Create allocates.
class Ledger {
 public:
  // Fails if the plan has no room for even one request.
  static absl::StatusOr<std::unique_ptr<Ledger>> Create(const PlanResult& plan,
                                                        const LedgerOptions& options = {});

  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger();

  // Reserves room for a request of `tokens` tokens. The length is bad if it is
  // under 1, past the plan's context, or more than the empty cache holds.
  [[nodiscard]] Admission Admit(int64_t tokens);

  // The same for a request that starts with `prefix`, which `tokens` includes.
  // The prefix's whole pages are charged once, for as long as any request has
  // them, if the plan's cache `shares_prefixes`.
  [[nodiscard]] Admission Admit(int64_t tokens, const Prefix& prefix);

  // Lengthens a request to `total_tokens` in all. A request cannot shrink.
  [[nodiscard]] LedgerOutcome Grow(Ticket ticket, int64_t total_tokens);

  // Frees a request's pages and ends its ticket.
  [[nodiscard]] LedgerOutcome Release(Ticket ticket);

  // The pages that Admit(tokens) would take of an empty cache, or nullopt for a bad length.
  [[nodiscard]] std::optional<int64_t> PagesFor(int64_t tokens) const;

  [[nodiscard]] LedgerUsage Usage() const;

 private:
  struct State;

  explicit Ledger(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_LEDGER_LEDGER_H_
