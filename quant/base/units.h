#ifndef BLOCKFIT_QUANT_BASE_UNITS_H_
#define BLOCKFIT_QUANT_BASE_UNITS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

// Quantities as people type and read them. Nothing here depends on the locale, so a number
// that does ("32.000", "32,000", "1.500k", "1,5GiB") is refused, with what to write instead.

namespace blockfit {

inline constexpr int64_t kKiB = int64_t{1} << 10;
inline constexpr int64_t kMiB = int64_t{1} << 20;
inline constexpr int64_t kGiB = int64_t{1} << 30;

// "4096", "4096.0".
absl::StatusOr<int64_t> ParseInteger(std::string_view text);

// A finite number: "0.9", "1e-2".
absl::StatusOr<double> ParseNumber(std::string_view text);

// Bytes, not negative: "24GiB" (powers of 1,024), "24 GB" (powers of 1,000), "25250627584".
// "24G" could mean either and is refused. So is a number from 1 to 300,000 with no unit, which was
// surely meant as GiB or MiB; "20B" is 20 bytes.
absl::StatusOr<int64_t> ParseSize(std::string_view text);

// The same for a file, which may well be small: a number needs a unit only below 16 KiB.
absl::StatusOr<int64_t> ParseFileSize(std::string_view text);

// A count of tokens, not negative. As in vLLM, "32k" is 32,000 and "32K" is 32,768; likewise "m"
// and "M".
absl::StatusOr<int64_t> ParseTokenCount(std::string_view text);

// "14.96 GiB", or a smaller unit where that would show too few digits: "512.0 MiB", "64 B".
std::string FormatBytes(int64_t bytes);

// "14.96", for a column whose heading says GiB.
std::string FormatGiB(int64_t bytes, int decimals = 2);

// "131,072".
std::string FormatCount(int64_t count);

// "1 user", "1,200 users".
std::string FormatCount(int64_t count, std::string_view noun);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_BASE_UNITS_H_
