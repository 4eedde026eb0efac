// Lets GCC's coverage instrumentation guide libFuzzer, so that the sanitizer build serves both the
// tests and the fuzzers. libFuzzer refuses GCC's callback, so the linker sends it here instead.

#include <cstddef>
#include <cstdint>

namespace {

constexpr size_t kCounters = size_t{1} << 18;

// libFuzzer reads this section after each input.
__attribute__((section("__libfuzzer_extra_counters"))) uint8_t counters[kCounters];

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

__attribute__((no_sanitize("address", "undefined", "thread"))) void
__wrap___sanitizer_cov_trace_pc() {
  // A block's address is at least a call's length from the next one's.
  ++counters[(reinterpret_cast<uintptr_t>(__builtin_return_address(0)) / 4) % kCounters];
}

// Comparisons of floats, which only GCC reports.
void __sanitizer_cov_trace_cmpf(float, float) {}
void __sanitizer_cov_trace_cmpd(double, double) {}
}
// NOLINTEND(bugprone-reserved-identifier)
