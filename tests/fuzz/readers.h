#ifndef BLOCKFIT_TESTS_FUZZ_READERS_H_
#define BLOCKFIT_TESTS_FUZZ_READERS_H_

#include <span>
#include <string_view>

#include "absl/status/status.h"

namespace blockfit {

// Takes any bytes through one of the project's readers, and on to whatever uses their result.
// Refusing is fine. Crashing, hanging and undefined behaviour are not.
struct FuzzedReader {
  std::string_view name;
  absl::Status (*read)(std::string_view bytes);
  bool text;  // Whether its numbers are decimal digits.
};

std::span<const FuzzedReader> FuzzedReaders();

}  // namespace blockfit

#endif  // BLOCKFIT_TESTS_FUZZ_READERS_H_
