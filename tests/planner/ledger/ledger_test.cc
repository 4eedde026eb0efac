#include "planner/ledger/ledger.h"

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <memory>
#include <new>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/plan/cache_layout.h"
#include "planner/plan/result.h"
#include "tests/support/status.h"

namespace {
thread_local int64_t allocations = 0;
}  // namespace

// These count the program's allocations.
void* operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return operator new(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace blockfit {
namespace {

using enum LedgerOutcome;

constexpr CacheGroup kFullGroup{.tokens_per_page = 16};

PlanResult PlanWith(int64_t pages, std::vector<CacheGroup> groups = {kFullGroup},
                    int64_t max_requests = 256) {
  PlanResult plan;
  plan.settings.context = 4096;
  plan.cache.pages = pages;
  plan.cache.max_requests = max_requests;
  plan.cache.groups = std::move(groups);
  return plan;
}

TEST(Ledger, CountsWholePages) {
  ASSERT_OK_AND_ASSIGN(const auto ledger, Ledger::Create(PlanWith(4)));
  const Ticket ticket = ledger->Admit(17).ticket;
  EXPECT_EQ(ledger->Usage().used_pages, 2);
  EXPECT_EQ(ledger->Grow(ticket, 32), kOk);
  EXPECT_EQ(ledger->Usage().used_pages, 2);
  EXPECT_EQ(ledger->Grow(ticket, 33), kOk);
  EXPECT_EQ(ledger->Admit(17).outcome, kCacheFull);
  EXPECT_EQ(ledger->Admit(16).outcome, kOk);
  EXPECT_EQ(ledger->Grow(ticket, 49), kCacheFull);
  EXPECT_EQ(ledger->Usage().used_pages, 4);
  EXPECT_EQ(ledger->Release(ticket), kOk);
  EXPECT_EQ(ledger->Usage().used_pages, 1);
  EXPECT_EQ(ledger->Usage().requests, 1);
}

TEST(Ledger, SlidingAndRecurrentLayersStopGrowing) {
  const CacheGroup sliding{.kind = CacheGroupKind::kSliding,
                           .count = 5,
                           .tokens_per_page = 16,
                           .window = 128,
                           .tokens_in_flight = 33};
  const CacheGroup recurrent{.kind = CacheGroupKind::kRecurrent, .count = 3};
  ASSERT_OK_AND_ASSIGN(const auto ledger,
                       Ledger::Create(PlanWith(1000, {kFullGroup, sliding, recurrent})));
  const Ticket ticket = ledger->Admit(16).ticket;
  EXPECT_EQ(ledger->Usage().used_pages, 1 + (5 * 2) + 3);
  EXPECT_EQ(ledger->Grow(ticket, 4096), kOk);
  EXPECT_EQ(ledger->Usage().used_pages, 256 + (5 * 11) + 3);
}

TEST(Ledger, WindowsShareTheBatchInFlight) {
  const CacheGroup sliding{.kind = CacheGroupKind::kSliding,
                           .tokens_per_page = 16,
                           .window = 129,
                           .tokens_in_flight = 160};
  ASSERT_OK_AND_ASSIGN(const auto ledger, Ledger::Create(PlanWith(1000, {sliding})));
  const Ticket first = ledger->Admit(4096).ticket;
  const Ticket second = ledger->Admit(4096).ticket;
  EXPECT_EQ(ledger->Usage().used_pages, (2 * 9) + 10);
  EXPECT_EQ(ledger->Release(first), kOk);
  EXPECT_EQ(ledger->Usage().used_pages, 9 + 10);
  EXPECT_EQ(ledger->Release(second), kOk);
  EXPECT_EQ(ledger->Usage().used_pages, 0);
}

TEST(Ledger, APrefixIsChargedOnceUntilItsLastHolderGoes) {
  PlanResult plan = PlanWith(100);
  plan.cache.shares_prefixes = true;
  ASSERT_OK_AND_ASSIGN(const auto ledger, Ledger::Create(plan));
  const Prefix system = {.id = 7, .tokens = 170};  // Ten whole pages.
  const Ticket first = ledger->Admit(192, system).ticket;
  const Ticket second = ledger->Admit(208, system).ticket;
  EXPECT_EQ(ledger->Usage().used_pages, 10 + 2 + 3);
  const Ticket other = ledger->Admit(192, {.id = 8, .tokens = 170}).ticket;
  EXPECT_EQ(ledger->Usage().used_pages, 15 + 12);
  EXPECT_EQ(ledger->Release(other), kOk);
  EXPECT_EQ(ledger->Release(first), kOk);
  EXPECT_EQ(ledger->Grow(second, 224), kOk);
  EXPECT_EQ(ledger->Usage().used_pages, 14);
  EXPECT_EQ(ledger->Release(second), kOk);
  EXPECT_EQ(ledger->Usage().used_pages, 0);
  EXPECT_EQ(ledger->Admit(100, system).outcome, kBadLength);

  ASSERT_OK_AND_ASSIGN(const auto uncached, Ledger::Create(PlanWith(23)));
  EXPECT_EQ(uncached->Admit(192, system).outcome, kOk);
  EXPECT_EQ(uncached->Admit(192, system).outcome, kCacheFull);
}

TEST(Ledger, PrefixesThatComeAndGoAllocateNothing) {
  PlanResult plan = PlanWith(1000, {kFullGroup}, 64);
  plan.cache.shares_prefixes = true;
  ASSERT_OK_AND_ASSIGN(const auto ledger, Ledger::Create(plan));
  const int64_t after_create = allocations;
  std::array<Ticket, 64> tickets{};
  for (uint64_t id = 0; id < 20'000; ++id) {
    Ticket& ticket = tickets[id % tickets.size()];
    static_cast<void>(ledger->Release(ticket));
    ticket = ledger->Admit(48, {id, 32}).ticket;
  }
  EXPECT_EQ(allocations, after_create);
  EXPECT_EQ(ledger->Usage().used_pages, 64 * 3);
}

TEST(Ledger, KeepsToTheSequenceLimitAndTheReservedPages) {
  PlanResult plan = PlanWith(100, {kFullGroup}, 2);
  plan.cache.reserved_pages = 1;
  ASSERT_OK_AND_ASSIGN(const auto ledger, Ledger::Create(plan, {.pages = 10}));
  EXPECT_EQ(ledger->Usage().pages, 9);
  EXPECT_EQ(ledger->Admit(1).outcome, kOk);
  EXPECT_EQ(ledger->Admit(1).outcome, kOk);
  EXPECT_EQ(ledger->Admit(1).outcome, kSequenceLimit);
}

TEST(Ledger, RefusesLengthsThatCouldNeverRun) {
  ASSERT_OK_AND_ASSIGN(const auto ledger, Ledger::Create(PlanWith(100)));
  for (const int64_t tokens : {int64_t{0}, int64_t{-1}, int64_t{1601}, int64_t{4097},
                               std::numeric_limits<int64_t>::max()}) {
    EXPECT_EQ(ledger->Admit(tokens).outcome, kBadLength) << tokens;
  }
  EXPECT_EQ(ledger->Grow(ledger->Admit(100).ticket, 99), kBadLength);
  EXPECT_THAT(Ledger::Create(PlanWith(0)),
              FailsWith(absl::StatusCode::kFailedPrecondition, "no room"));
  EXPECT_THAT(Ledger::Create(PlanWith(9, {})),
              FailsWith(absl::StatusCode::kFailedPrecondition, "no paged cache"));
}

TEST(Ledger, AStaleOrForeignTicketChangesNothing) {
  ASSERT_OK_AND_ASSIGN(const auto ledger, Ledger::Create(PlanWith(100)));
  ASSERT_OK_AND_ASSIGN(const auto other, Ledger::Create(PlanWith(100)));
  const Ticket stale = ledger->Admit(16).ticket;
  ASSERT_EQ(ledger->Release(stale), kOk);
  EXPECT_EQ(ledger->Release(stale), kUnknownTicket);
  const Ticket live = ledger->Admit(32).ticket;  // Takes over the slot.
  for (const Ticket ticket : {stale, other->Admit(16).ticket, Ticket{0}, ~Ticket{0}}) {
    EXPECT_EQ(ledger->Release(ticket), kUnknownTicket);
    EXPECT_EQ(ledger->Grow(ticket, 64), kUnknownTicket);
  }
  EXPECT_EQ(ledger->Usage().used_pages, 2);
  EXPECT_EQ(ledger->Release(live), kOk);
}

TEST(Ledger, AllocatesOnlyWhenCreated) {
  const int64_t at_start = allocations;
  ASSERT_OK_AND_ASSIGN(const auto ledger, Ledger::Create(PlanWith(1000)));
  const int64_t after_create = allocations;
  std::array<Ticket, 300> tickets{};
  for (Ticket& ticket : tickets) ticket = ledger->Admit(20).ticket;
  int64_t grown = 0;
  int64_t released = 0;
  for (const Ticket ticket : tickets) grown += ledger->Grow(ticket, 100) == kOk ? 1 : 0;
  for (const Ticket ticket : tickets) released += ledger->Release(ticket) == kOk ? 1 : 0;
  EXPECT_EQ(allocations, after_create);
  EXPECT_GT(after_create, at_start);
  EXPECT_EQ(grown, (1000 - (256 * 2)) / 5);
  EXPECT_EQ(released, 256);
}

// The threads keep a count of their own, which runs behind the ledger's and so may never pass the
// pool.
TEST(Ledger, ThreadsNeverOvercommit) {
  constexpr int64_t kPages = 40;
  ASSERT_OK_AND_ASSIGN(const auto ledger, Ledger::Create(PlanWith(kPages)));
  std::atomic<int64_t> held = 0;
  std::atomic<int64_t> refusals = 0;
  const auto work = [&](uint32_t seed) {
    std::mt19937 random(seed);
    for (int round = 0; round < 5000; ++round) {
      auto pages = static_cast<int64_t>(1 + (random() % 25));
      const Admission admission = ledger->Admit(pages * 16);
      if (admission.outcome != kOk) continue;
      EXPECT_LE(held += pages, kPages);
      if (ledger->Grow(admission.ticket, (pages + 10) * 16) == kOk) {
        EXPECT_LE(held += 10, kPages);
        pages += 10;
      }
      if (ledger->Admit(kPages * 16).outcome == kCacheFull) ++refusals;
      held -= pages;
      EXPECT_EQ(ledger->Release(admission.ticket), kOk);
    }
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (uint32_t seed = 0; seed < 4; ++seed) threads.emplace_back(work, seed);
  }
  EXPECT_GT(refusals, 0);
  EXPECT_EQ(ledger->Usage().used_pages, 0);
  EXPECT_EQ(ledger->Usage().requests, 0);
}

TEST(Ledger, OfTwoThreadsThatReleaseOneTicketOneSucceeds) {
  ASSERT_OK_AND_ASSIGN(const auto ledger, Ledger::Create(PlanWith(5000, {kFullGroup}, 5000)));
  std::vector<Ticket> tickets(5000);
  for (Ticket& ticket : tickets) ticket = ledger->Admit(1).ticket;
  std::atomic<int64_t> released = 0;
  const auto release_all = [&] {
    for (const Ticket ticket : tickets) released += ledger->Release(ticket) == kOk ? 1 : 0;
  };
  {
    const std::jthread first(release_all);
    const std::jthread second(release_all);
  }
  EXPECT_EQ(released, 5000);
  EXPECT_EQ(ledger->Usage().used_pages, 0);
}

}  // namespace
}  // namespace blockfit
