#ifndef BLOCKFIT_QUANT_BASE_TEXT_H_
#define BLOCKFIT_QUANT_BASE_TEXT_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

// Users' text, on its way in and on its way out.

namespace blockfit {

// A text file's bytes without their byte-order mark. UTF-16 is refused by name.
absl::StatusOr<std::string_view> Utf8Text(std::string_view bytes);

// `text` without any bytes that are not UTF-8.
std::string ValidUtf8(std::string_view text);

// `text` with nothing in it that a terminal would act on: valid UTF-8, control characters as \xNN.
// Line breaks survive only if `keep_lines` is set.
std::string Printable(std::string_view text, bool keep_lines = false);

// The start of `text`, short enough to quote in a message.
std::string Abbreviate(std::string_view text);

// `word` as one word of a POSIX shell command, quoted only where it has to be.
std::string ShellQuote(std::string_view word);
std::string ShellCommand(std::span<const std::string> words);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_BASE_TEXT_H_
