// How a CPU kernel runs. No option changes the bytes that it writes.

#ifndef BLOCKFIT_QUANT_CPU_OPTIONS_H_
#define BLOCKFIT_QUANT_CPU_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace blockfit {

// kBaseline is SSE2 on x86-64, and what the compiler assumes elsewhere.
enum class InstructionSet : uint8_t { kBaseline, kAvx2, kAvx512 };

// "baseline", "AVX2" or "AVX-512".
std::string_view InstructionSetName(InstructionSet set);

// Those that this CPU runs, best first. Never empty.
std::vector<InstructionSet> SupportedInstructionSets();

// The number of CPUs that this process may run on.
int AvailableThreads();

struct CpuOptions {
  // At most this many, the caller's included. Small tensors use fewer.
  int threads = 1;
  // The best supported one, unless a test or a benchmark names another.
  std::optional<InstructionSet> instruction_set = std::nullopt;
};

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_CPU_OPTIONS_H_
