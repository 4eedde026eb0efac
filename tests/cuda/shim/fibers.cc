#include "tests/cuda/shim/fibers.h"

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

// Null unless AddressSanitizer is linked in, which must be told of each change of stack.
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

namespace blockfit::shim {
namespace {

constexpr int kMaxThreads = 1024;
constexpr size_t kStackBytes = size_t{32} << 10;

enum class State : uint8_t { kAtExchange, kAtBarrier, kDone };

struct Fiber {
  ucontext_t context;
  State state;
  uint64_t offered;
  alignas(16) std::array<std::byte, kStackBytes> stack;
};

struct Scheduler {
  ucontext_t context;
  const void* stack;
  size_t stack_bytes;
  const std::function<void()>* kernel;
  int current;
  std::array<uint64_t, kLanes> exchanged;
};

std::array<Fiber, kMaxThreads> fibers;
Scheduler scheduler;

// A null `saved` says that the stack being left is finished with.
void LeaveStack(void** saved, const void* next, size_t bytes) {
  if (__sanitizer_start_switch_fiber) __sanitizer_start_switch_fiber(saved, next, bytes);
}

void EnterStack(void* saved, const void** previous, size_t* bytes) {
  if (__sanitizer_finish_switch_fiber) __sanitizer_finish_switch_fiber(saved, previous, bytes);
}

void Yield(State state) {
  Fiber& fiber = fibers[scheduler.current];
  fiber.state = state;
  void* saved = nullptr;
  LeaveStack(state == State::kDone ? nullptr : &saved, scheduler.stack, scheduler.stack_bytes);
  swapcontext(&fiber.context, &scheduler.context);
  EnterStack(saved, nullptr, nullptr);
}

void FiberMain() {
  EnterStack(nullptr, &scheduler.stack, &scheduler.stack_bytes);
  (*scheduler.kernel)();
  Yield(State::kDone);
}

void Start(Fiber& fiber) {
  getcontext(&fiber.context);
  fiber.context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = kStackBytes};
  makecontext(&fiber.context, FiberMain, 0);
}

void Resume(Fiber& fiber) {
  scheduler.current = static_cast<int>(&fiber - fibers.data());
  void* saved = nullptr;
  LeaveStack(&saved, fiber.stack.data(), kStackBytes);
  swapcontext(&scheduler.context, &fiber.context);
  EnterStack(saved, nullptr, nullptr);
}

bool AllAre(std::span<const Fiber> group, State state) {
  return std::ranges::all_of(group, [&](const Fiber& fiber) { return fiber.state == state; });
}

// Runs a warp up to a barrier, its end, or an exchange that some lanes miss.
void RunWarp(std::span<Fiber> warp) {
  while (true) {
    for (Fiber& lane : warp) Resume(lane);
    if (!AllAre(warp, State::kAtExchange)) return;
    std::ranges::transform(warp, scheduler.exchanged.begin(), &Fiber::offered);
  }
}

}  // namespace

bool RunCta(int threads, const std::function<void()>& kernel) {
  if (threads <= 0 || threads > kMaxThreads || threads % kLanes != 0) return false;
  const std::span<Fiber> cta(fibers.data(), threads);
  scheduler.kernel = &kernel;
  for (Fiber& fiber : cta) Start(fiber);
  do {
    for (int first = 0; first < threads; first += kLanes) RunWarp(cta.subspan(first, kLanes));
  } while (AllAre(cta, State::kAtBarrier));
  return AllAre(cta, State::kDone);
}

int CurrentThread() { return scheduler.current; }

void Barrier() { Yield(State::kAtBarrier); }

const std::array<uint64_t, kLanes>& Exchange(uint64_t value) {
  fibers[scheduler.current].offered = value;
  Yield(State::kAtExchange);
  return scheduler.exchanged;
}

}  // namespace blockfit::shim
