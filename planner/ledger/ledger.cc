#include "planner/ledger/ledger.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "absl/memory/memory.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "planner/plan/cache_layout.h"
#include "planner/plan/result.h"
#include "quant/base/errors.h"

namespace blockfit {
namespace {

// A ticket is a slot's position in its low bits and a serial number above, so
// an old ticket does not match the request that has taken over its slot.
constexpr int kSlotBits = 20;
constexpr Ticket kSerialStep = Ticket{1} << kSlotBits;
constexpr Ticket kSlotMask = kSerialStep - 1;
// The last position is not used: tickets hold position + 1, to never be zero.
constexpr int64_t kMaxSlots = kSlotMask;

struct Slot {
  Ticket ticket = 0;  // Zero while the slot is free.
  int64_t tokens = 0;
  int64_t pages = 0;
};

}  // namespace

struct Ledger::State {
  Slot* Find(Ticket ticket) {
    const size_t position = (ticket & kSlotMask) - 1;
    if (position >= slots.size() || slots[position].ticket != ticket) {
      return nullptr;
    }
    return &slots[position];
  }

  // Fixed at creation.
  CacheLayout layout;
  int64_t pages = 0;
  int64_t context = 0;

  std::mutex mutex;  // Guards all that follows.
  int64_t used_pages = 0;
  Ticket serial = 0;
  std::vector<Slot> slots;
  std::vector<uint32_t> free_slots;  // Has the capacity for every slot.
};

std::string_view LedgerOutcomeName(LedgerOutcome outcome) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"ok", "cache_full", "sequence_limit", "bad_length", "unknown_ticket"});
  return kNames[std::min(static_cast<size_t>(outcome), kNames.size() - 1)];
}

absl::StatusOr<std::unique_ptr<Ledger>> Ledger::Create(const PlanResult& plan,
                                                       const LedgerOptions& options) {
  if (plan.cache.groups.empty()) {
    return absl::FailedPreconditionError("the plan has no paged cache for a ledger to track");
  }
  const int64_t pool = options.pages.value_or(plan.cache.pages);
  const int64_t least = PagesPerRequest(plan.cache, 1);
  if (pool < least + plan.cache.reserved_pages) {
    return Error(absl::StatusCode::kFailedPrecondition,
                 "a cache of {} pages has no room for a request: the shortest takes {}, and the "
                 "engine keeps {}",
                 pool, least, plan.cache.reserved_pages);
  }

  auto state = std::make_unique<State>();
  state->layout = plan.cache;
  state->pages = pool - plan.cache.reserved_pages;
  state->context = plan.settings.context;
  // Each ledger counts from its own start, which tells their tickets apart.
  state->serial = absl::HashOf(state.get()) & ~kSlotMask;
  const auto slots =
      static_cast<uint32_t>(std::clamp<int64_t>(plan.cache.max_requests, 1, kMaxSlots));
  state->slots.resize(slots);
  state->free_slots.reserve(slots);
  for (uint32_t slot = slots; slot > 0; --slot) {
    state->free_slots.push_back(slot - 1);
  }
  return absl::WrapUnique(new Ledger(std::move(state)));
}

Ledger::Ledger(std::unique_ptr<State> state) : state_(std::move(state)) {}

Ledger::~Ledger() = default;

std::optional<int64_t> Ledger::PagesFor(int64_t tokens) const {
  if (tokens < 1 || tokens > state_->context) return std::nullopt;
  const int64_t pages = PagesPerRequest(state_->layout, tokens);
  if (pages > state_->pages) return std::nullopt;
  return pages;
}

Admission Ledger::Admit(int64_t tokens) {
  const std::optional<int64_t> pages = PagesFor(tokens);
  if (!pages) return {.outcome = LedgerOutcome::kBadLength};

  State& state = *state_;
  const std::scoped_lock lock(state.mutex);
  if (*pages > state.pages - state.used_pages) {
    return {.outcome = LedgerOutcome::kCacheFull};
  }
  if (state.free_slots.empty()) {
    return {.outcome = LedgerOutcome::kSequenceLimit};
  }
  const uint32_t position = state.free_slots.back();
  state.free_slots.pop_back();
  state.used_pages += *pages;
  state.serial += kSerialStep;
  const Ticket ticket = state.serial | (position + 1);
  state.slots[position] = {.ticket = ticket, .tokens = tokens, .pages = *pages};
  return {.ticket = ticket};
}

LedgerOutcome Ledger::Grow(Ticket ticket, int64_t total_tokens) {
  const std::optional<int64_t> pages = PagesFor(total_tokens);

  State& state = *state_;
  const std::scoped_lock lock(state.mutex);
  Slot* const slot = state.Find(ticket);
  if (slot == nullptr) return LedgerOutcome::kUnknownTicket;
  if (!pages || total_tokens < slot->tokens) return LedgerOutcome::kBadLength;
  const int64_t more = *pages - slot->pages;
  if (more > state.pages - state.used_pages) return LedgerOutcome::kCacheFull;
  state.used_pages += more;
  slot->tokens = total_tokens;
  slot->pages = *pages;
  return LedgerOutcome::kOk;
}

LedgerOutcome Ledger::Release(Ticket ticket) {
  State& state = *state_;
  const std::scoped_lock lock(state.mutex);
  Slot* const slot = state.Find(ticket);
  if (slot == nullptr) return LedgerOutcome::kUnknownTicket;
  state.used_pages -= slot->pages;
  *slot = {};
  state.free_slots.push_back(static_cast<uint32_t>(slot - state.slots.data()));
  return LedgerOutcome::kOk;
}

LedgerUsage Ledger::Usage() const {
  State& state = *state_;
  const std::scoped_lock lock(state.mutex);
  return {.pages = state.pages,
          .used_pages = state.used_pages,
          .max_requests = std::ssize(state.slots),
          .requests = std::ssize(state.slots) - std::ssize(state.free_slots)};
}

}  // namespace blockfit
