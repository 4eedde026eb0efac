#include "planner/workload/trace.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <istream>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/hash/hash.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "boost/tokenizer.hpp"
#include "quant/base/cancellation.h"
#include "quant/base/errors.h"
#include "quant/base/json.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/base/units.h"

namespace blockfit {
namespace {

// Servers log a request when it ends, so arrivals are sorted within this many rows.
constexpr size_t kSortedRows = 10'000;
constexpr int64_t kMostTitleLines = 20;
constexpr int64_t kMooncakeBlockTokens = 512;

// In lower case, and without what is not a letter. The earlier name wins.
constexpr auto kTimeNames = std::to_array<std::string_view>(
    {"timestamp", "timestampms", "timestamps", "arrivaltime", "arrivaltimems", "arrivedat",
     "arrival", "arrivalms", "starttime", "createdat", "created", "datetime", "time", "timems"});
constexpr auto kInputNames = std::to_array<std::string_view>(
    {"contexttokens", "requesttokens", "inputlength", "inputtokens", "prompttokens", "inputlen",
     "promptlen", "numprefilltokens", "isl"});
constexpr auto kOutputNames = std::to_array<std::string_view>(
    {"generatedtokens", "responsetokens", "outputlength", "outputtokens", "completiontokens",
     "outputlen", "numdecodetokens", "osl"});

// A JSON line's keys serve as its header.
struct Columns {
  std::optional<size_t> time;
  size_t input = 0;
  size_t output = 0;
  bool milliseconds = false;
};

std::optional<Columns> FindColumns(std::vector<std::string> header) {
  for (std::string& name : header) {
    std::erase_if(name, [](unsigned char letter) { return !absl::ascii_isalpha(letter); });
    absl::AsciiStrToLower(&name);
  }
  const auto find = [&header](std::span<const std::string_view> names) -> std::optional<size_t> {
    for (const std::string_view name : names) {
      if (const auto found = std::ranges::find(header, name); found != header.end())
        return found - header.begin();
    }
    return std::nullopt;
  };
  const auto input = find(kInputNames);
  const auto output = find(kOutputNames);
  if (!input || !output) return std::nullopt;
  const auto time = find(kTimeNames);
  // Mooncake's traces, which have `input_length`, count milliseconds and do not say so.
  const bool milliseconds =
      time && (header[*time].ends_with("ms") ||
               (header[*time] == "timestamp" && header[*input] == "inputlength"));
  return Columns{time, *input, *output, milliseconds};
}

std::vector<std::string> SplitCsv(const std::string& line, char separator) {
  const boost::tokenizer fields(
      line, boost::escaped_list_separator<char>("", std::string(1, separator), "\""));
  std::vector<std::string> cells;
  for (const std::string& cell : fields) cells.emplace_back(absl::StripAsciiWhitespace(cell));
  return cells;
}

bool IsJson(std::string_view line) {
  return absl::StripLeadingAsciiWhitespace(line).starts_with('{');
}

absl::StatusOr<int64_t> ParseTokens(std::string_view text) {
  if (text.empty()) return 0;
  ASSIGN_OR_RETURN(const int64_t tokens, ParseInteger(text));
  if (tokens >= 0 && tokens <= kMaxContextTokens) return tokens;
  return BadInput("a length is from 0 to the limit of {} tokens, not {}",
                  FormatCount(kMaxContextTokens), tokens);
}

class TraceReader {
 public:
  explicit TraceReader(absl::FunctionRef<absl::Status(TracedRequest)> visit) : visit_(visit) {}

  absl::Status Read(const std::string& line) {
    if (separator_ == 0 && IsJson(line)) return ReadJsonLine(line);
    if (separator_ == 0) return ReadHeader(line);
    std::vector<std::string> cells = SplitCsv(line, separator_);
    // Files that were joined repeat their header.
    if (cells == header_ || std::ranges::all_of(cells, &std::string::empty))
      return absl::OkStatus();
    if (cells.size() > header_.size() && !cells.back().empty()) {
      return BadInput("it has {} cells, and the header {}", cells.size(), header_.size());
    }
    if (cells.size() <= std::max({columns_.input, columns_.output, columns_.time.value_or(0)}))
      return BadInput("'{}' has fewer cells than the header", Abbreviate(line));
    return Add(columns_.time ? cells[*columns_.time] : "", cells[columns_.input],
               cells[columns_.output], {});
  }

  absl::StatusOr<TraceFacts> Finish() {
    while (!held_.empty()) RETURN_IF_ERROR(Release());
    if (header_.empty()) return NoHeader();
    if (!start_) return BadInput("it has no request with both input and output tokens");
    TraceFacts facts = {.timed = columns_.time.has_value()};
    if (!unit_.empty())
      facts.notes.push_back(absl::StrCat("The trace's times are read as ", unit_, "."));
    if (skipped_ > 0) {
      facts.notes.push_back(absl::StrCat(
          "Rows of the trace with no input or no output are left out: ", FormatCount(skipped_),
          "."));
    }
    return facts;
  }

 private:
  static absl::Status NoHeader() {
    return BadInput(
        "no header names the lengths; a trace is CSV or JSON lines with input_tokens, "
        "output_tokens and timestamp, or with the columns of Azure's, BurstGPT's or Mooncake's");
  }

  absl::Status ReadHeader(const std::string& line) {
    for (const char separator : {',', ';', '\t', '|'}) {
      std::vector<std::string> header = SplitCsv(line, separator);
      if (const std::optional<Columns> columns = FindColumns(header)) {
        separator_ = separator;
        header_ = std::move(header);
        columns_ = *columns;
        return absl::OkStatus();
      }
    }
    return !header_.empty() || ++title_lines_ > kMostTitleLines ? NoHeader() : absl::OkStatus();
  }

  absl::Status ReadJsonLine(const std::string& line) {
    ASSIGN_OR_RETURN(const JsonDocument document, JsonDocument::Parse(line, ""));
    const JsonNode row = document.root();
    if (header_.empty()) {
      ASSIGN_OR_RETURN(const auto members, row.Members());
      for (const auto& [key, value] : members) header_.emplace_back(key);
      const std::optional<Columns> columns = FindColumns(header_);
      if (!columns) return NoHeader();
      columns_ = *columns;
    }
    const auto text = [&](std::optional<size_t> column) -> absl::StatusOr<std::string> {
      if (!column || row[header_[*column]].is_null()) return "";
      return row[header_[*column]].Text();
    };
    ASSIGN_OR_RETURN(const std::string time, text(columns_.time));
    ASSIGN_OR_RETURN(const std::string input, text(columns_.input));
    ASSIGN_OR_RETURN(const std::string output, text(columns_.output));
    std::vector<uint64_t> prefix;
    const JsonNode blocks = row["hash_ids"];
    for (size_t i = 0; i < blocks.size(); ++i) {
      ASSIGN_OR_RETURN(const std::string block, blocks[i].Text());
      prefix.push_back(absl::HashOf(i, block));
    }
    return Add(time, input, output, std::move(prefix));
  }

  // A count since 1970 shows its unit by its size.
  double SecondsOf(double number) {
    if (unit_.empty()) {
      constexpr auto kUnits = std::to_array<std::string_view>(
          {"seconds", "milliseconds", "microseconds", "nanoseconds"});
      const auto above = [number](double bound) { return number >= bound ? 1 : 0; };
      const int thousands = number >= 1e9 ? above(1e11) + above(1e14) + above(1e17)
                                          : static_cast<int>(columns_.milliseconds);
      unit_ = kUnits[thousands];
      per_second_ = std::pow(1000, thousands);
    }
    return number / per_second_;
  }

  absl::StatusOr<double> ParseArrival(std::string_view typed) {
    // Where commas do not part the cells, they may be decimal ones.
    std::string text = absl::StrReplaceAll(typed, {{",", "."}, {"/", "-"}, {" UTC", "Z"}});
    if (double number = 0; absl::SimpleAtod(text, &number) && std::abs(number) < 1e20)
      return SecondsOf(number);
    constexpr size_t kDate = 10;
    if (text.size() > kDate && text[4] == '-') {
      text[kDate] = ' ';
      for (const char* format : {"%Y-%m-%d %H:%M:%E*S", "%Y-%m-%d %H:%M:%E*S %Ez"}) {
        if (absl::Time time; absl::ParseTime(format, text, &time, nullptr))
          return absl::ToDoubleSeconds(time - absl::UnixEpoch());
      }
    }
    return BadInput("'{}' is not a time; write seconds, or a date such as 2026-03-02 09:00:00.120",
                    Abbreviate(typed));
  }

  absl::Status Add(std::string_view time, std::string_view input, std::string_view output,
                   std::vector<uint64_t> prefix) {
    TracedRequest request = {.prefix = std::move(prefix),
                             .prefix_block_tokens = kMooncakeBlockTokens};
    ASSIGN_OR_RETURN(request.input_tokens, ParseTokens(input));
    ASSIGN_OR_RETURN(request.output_tokens, ParseTokens(output));
    if (request.input_tokens == 0 || request.output_tokens == 0) {
      ++skipped_;
      return absl::OkStatus();
    }
    if (columns_.time) {
      ASSIGN_OR_RETURN(request.arrival, ParseArrival(time));
    }
    if (start_ && request.arrival < released_) {
      return BadInput("its time is before that of {} earlier rows; sort the trace by time",
                      FormatCount(kSortedRows));
    }
    held_.insert(std::ranges::upper_bound(held_, request.arrival, {}, &TracedRequest::arrival),
                 std::move(request));
    return held_.size() > kSortedRows ? Release() : absl::OkStatus();
  }

  absl::Status Release() {
    TracedRequest request = std::move(held_.front());
    held_.pop_front();
    released_ = request.arrival;
    if (!start_) start_ = released_;
    request.arrival -= *start_;
    return visit_(std::move(request));
  }

  absl::FunctionRef<absl::Status(TracedRequest)> visit_;
  char separator_ = 0;  // 0 until a CSV header is found.
  std::vector<std::string> header_;
  Columns columns_;
  int64_t title_lines_ = 0;
  int64_t skipped_ = 0;
  std::string_view unit_;  // Of times that are numbers; empty until there is one.
  double per_second_ = 1;
  std::deque<TracedRequest> held_;
  std::optional<double> start_;
  double released_ = 0;
};

}  // namespace

absl::StatusOr<TraceFacts> ReadTrace(std::istream& input, std::string_view name,
                                     absl::FunctionRef<absl::Status(TracedRequest)> visit) {
  TraceReader reader(visit);
  std::string record;
  bool quoted = false;
  int64_t number = 0;
  // Only the pages that a line reaches take memory.
  const auto buffer = std::make_unique_for_overwrite<std::array<char, kMaxConfigBytes>>();
  while (input.getline(buffer->data(), kMaxConfigBytes)) {
    RETURN_IF_ERROR(CheckCancelled());
    std::string line(buffer->data(), static_cast<size_t>(input.gcount() - (input.eof() ? 0 : 1)));
    if (++number == 1) {
      const absl::StatusOr<std::string_view> text = Utf8Text(line);
      if (!text.ok()) return WithContext(name, text.status());
      line = std::string(*text);
      if (absl::StrContains(absl::StripAsciiWhitespace(line), '\r'))
        return BadInput("{}: its lines end in CR alone; save it with LF or CRLF", name);
    }
    record += line;
    if (absl::StripAsciiWhitespace(record).empty() || record.starts_with('#')) {
      record.clear();
      continue;
    }
    // A quoted cell, such as a prompt, may run over several lines.
    quoted = !IsJson(record) && quoted != (std::ranges::count(line, '"') % 2 == 1);
    if (quoted && std::cmp_less(record.size(), kMaxConfigBytes)) continue;
    if (const absl::Status status = reader.Read(record); !status.ok())
      return WithContext(absl::StrCat(name, ", line ", number), status);
    record.clear();
  }
  if (input.bad()) return absl::DataLossError(absl::StrCat(name, ": reading it failed"));
  if (!input.eof()) {
    return BadInput("{}: line {} is past the limit of {}", name, number + 1,
                    FormatBytes(kMaxConfigBytes));
  }
  if (quoted) return BadInput("{}: a quotation mark is never closed", name);
  absl::StatusOr<TraceFacts> facts = reader.Finish();
  return facts.ok() ? facts : WithContext(name, facts.status());
}

}  // namespace blockfit
