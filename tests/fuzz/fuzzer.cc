// libFuzzer's entry points, for the reader that BLOCKFIT_FUZZ names. See fuzz.py.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <random>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "tests/fuzz/readers.h"

namespace blockfit {
namespace {

// Byte mutations seldom spell these, and arithmetic breaks on them.
constexpr auto kAwkwardNumbers = std::to_array<std::string_view>({
    "0",
    "1",
    "2",
    "3",
    "-1",
    "0.5",
    "1e-300",
    "1e300",
    "4095",
    "4096",
    "65536",
    "268435456",
    "1073741824",
    "2147483647",
    "4294967296",
    "1099511627776",
    "1125899906842624",
    "9223372036854775807",
    "null",
    "Infinity",
});

const FuzzedReader& Chosen() {
  static const FuzzedReader& reader = []() -> const FuzzedReader& {
    const char* name = std::getenv("BLOCKFIT_FUZZ");  // NOLINT(concurrency-mt-unsafe)
    for (const FuzzedReader& known : FuzzedReaders()) {
      if (name != nullptr && known.name == name) return known;
    }
    std::abort();
  }();
  return reader;
}

bool SwapNumber(std::string& text, std::minstd_rand& random) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t digit = text.find_first_of(kDigits, random() % (text.size() + 1));
  if (digit == std::string::npos) return false;
  const size_t start = text.find_last_not_of(kDigits, digit) + 1;
  text.replace(start, text.find_first_not_of(kDigits, digit) - start,
               kAwkwardNumbers[random() % kAwkwardNumbers.size()]);
  return true;
}

}  // namespace
}  // namespace blockfit

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  std::minstd_rand random(seed);
  if (blockfit::Chosen().text && random() % 2 == 0) {
    std::string text(data, data + size);
    if (blockfit::SwapNumber(text, random) && text.size() <= capacity) {
      std::ranges::copy(text, data);
      return text.size();
    }
  }
  return LLVMFuzzerMutate(data, size, capacity);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::Status status = blockfit::Chosen().read({reinterpret_cast<const char*>(data), size});
  if (!status.ok() && status.message().empty()) std::abort();
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
