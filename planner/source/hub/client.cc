#include "planner/source/hub/client.h"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "fmt/format.h"
#include "planner/source/hub/http.h"
#include "planner/source/hub/settings.h"
#include "quant/base/cancellation.h"
#include "quant/base/errors.h"
#include "quant/base/plugin.h"
#include "quant/base/secrets.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/base/units.h"
#include "quant/base/version.h"

namespace blockfit {
namespace {

using Code = absl::StatusCode;
using Outcome = GetResponse::Outcome;

constexpr int kMaxRedirects = 10;
constexpr int kMaxRetries = 2;
// Someone is waiting for the answer, so a longer wait is reported instead.
constexpr int64_t kMaxWaitSeconds = 3;

// "https://host:port", with any user and password that the URL has.
std::string_view Origin(std::string_view url) {
  const size_t scheme = url.find("://");
  return url.substr(0, url.find_first_of("/?#", scheme == std::string_view::npos ? 0 : scheme + 3));
}

// For messages: the rest of a URL can hold a password or a signature.
std::string_view Host(const HubSettings& settings, std::string_view url) {
  // A password with a slash in it would be taken for the host.
  const size_t user_end = settings.endpoint.rfind('@');
  if (user_end != std::string::npos && url.starts_with(settings.endpoint)) {
    url.remove_prefix(user_end + 1);
    return url.substr(0, url.find_first_of("/?#"));
  }
  const std::string_view origin = Origin(url);
  return origin.substr(origin.find_last_of("/@") + 1);
}

std::string_view Header(const GetResponse& response, std::string_view name) {
  const auto header = response.headers.find(name);
  return header == response.headers.end() ? std::string_view() : header->second;
}

// The whole number that follows `marker` in `text`.
std::optional<int64_t> NumberAfter(std::string_view text, std::string_view marker) {
  const size_t place = text.find(marker);
  if (place == std::string_view::npos) return std::nullopt;
  text.remove_prefix(place + marker.size());
  int64_t number = 0;
  if (!absl::SimpleAtoi(text.substr(0, text.find_first_not_of("0123456789")), &number)) {
    return std::nullopt;
  }
  return number;
}

// The Hub sends `RateLimit: "resolvers";r=0;t=55`; its mirrors send Retry-After.
std::optional<int64_t> SecondsToWait(const GetResponse& response) {
  const std::string limit = absl::StrReplaceAll(Header(response, "ratelimit"), {{" ", ""}});
  if (NumberAfter(limit, ";r=") == 0) return NumberAfter(limit, ";t=");
  return NumberAfter(Header(response, "retry-after"), "");
}

// Text from a server or from libcurl, which might echo the token or an address.
std::string Quote(const HubSettings& settings, std::string_view text) {
  return Printable(WithoutSecrets(absl::StrReplaceAll(text, {{settings.token, "***"}})));
}

absl::StatusOr<GetResponse> GetWithRetries(const HubSettings& settings, const GetRequest& request) {
  ASSIGN_OR_RETURN(void* const get, LoadPlugin(kHttpPlugin, kHttpGetSymbol));
  for (int retry = 0;; ++retry) {
    RETURN_IF_ERROR(CheckCancelled());
    GetResponse response;
    reinterpret_cast<HttpGet*>(get)(request, response);
    if (response.outcome == Outcome::kTimedOut) {
      return Error(Code::kDeadlineExceeded,
                   "{} timed out after {} s; HF_HUB_DOWNLOAD_TIMEOUT sets that limit",
                   Quote(settings, Host(settings, request.url)), request.timeout_seconds);
    }
    if (response.outcome == Outcome::kFailed) {
      return Error(Code::kUnavailable, "cannot reach {}: {}",
                   Quote(settings, Host(settings, request.url)), Quote(settings, response.error));
    }
    const bool passing = response.status == 408 || response.status == 429 || response.status >= 500;
    const int64_t wait = SecondsToWait(response).value_or(retry);
    if (!passing || retry == kMaxRetries || wait > kMaxWaitSeconds) return response;
    std::this_thread::sleep_for(std::chrono::seconds(wait));
  }
}

// As huggingface_hub's hf_raise_for_status tells the cases apart.
absl::Status Refusal(const HubSettings& settings, const GetResponse& response) {
  const std::string_view code = Header(response, "x-error-code");
  const std::string_view message = Header(response, "x-error-message");
  const bool anonymous = settings.token.empty();
  if (code == "RevisionNotFound") return Error(Code::kNotFound, "revision not found on the Hub");
  if (code == "GatedRepo") {
    return Error(Code::kPermissionDenied, "the repository is gated; accept its terms on the Hub{}",
                 anonymous ? ", then set HF_TOKEN" : " with the account that HF_TOKEN belongs to");
  }
  if (message == "Access to this resource is disabled.") {
    return Error(Code::kPermissionDenied, "the Hub has disabled this repository");
  }
  if (message == "Invalid credentials in Authorization header") {
    return Error(Code::kPermissionDenied,
                 "the Hub rejects the token; check HF_TOKEN, or log in again");
  }
  if (code == "RepoNotFound" || response.status == 401) {
    return Error(Code::kNotFound, "repository not found on the Hub; if it is private, {}",
                 anonymous ? "set HF_TOKEN" : "HF_TOKEN has no access to it");
  }
  if (response.status == 429) {
    const std::optional<int64_t> wait = SecondsToWait(response);
    return Error(Code::kResourceExhausted,
                 "the Hub's rate limit is reached (HTTP 429); try again {}{}",
                 wait ? fmt::format("in {} s", *wait) : "later",
                 anonymous ? ", or set HF_TOKEN for a higher limit" : "");
  }
  return Error(response.status == 403 ? Code::kPermissionDenied : Code::kUnavailable,
               "the Hub answered HTTP {}{}{}", response.status, message.empty() ? "" : ": ",
               Quote(settings, message));
}

// Follows redirects. None if the file does not exist.
absl::StatusOr<std::optional<GetResponse>> Fetch(const HubSettings& settings, std::string_view path,
                                                 GetRequest request) {
  request.url = absl::StrCat(settings.endpoint, path);
  request.timeout_seconds = settings.timeout_seconds;
  request.headers.push_back(absl::StrCat("User-Agent: blockfit/", kVersion));
  request.headers.emplace_back("Accept-Encoding: identity");
  const size_t headers_without_token = request.headers.size();
  if (!settings.token.empty()) request.headers.push_back("Authorization: Bearer " + settings.token);

  bool on_hub = true;
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    ASSIGN_OR_RETURN(GetResponse response, GetWithRetries(settings, request));
    // 416 says that a range starts past the end, as any does in an empty file.
    if (response.status == 200 || response.status == 206 || response.status == 416) return response;
    if (response.redirect.empty()) {
      const std::string_view code = Header(response, "x-error-code");
      if (code == "EntryNotFound" || (code.empty() && response.status == 404)) return std::nullopt;
      // A mirror may pass a request on to the Hub itself, which then gives its reason.
      if (on_hub || !code.empty()) return Refusal(settings, response);
      return Error(Code::kUnavailable, "{}, where the Hub keeps the file, answered HTTP {}",
                   Quote(settings, Host(settings, request.url)), response.status);
    }
    if (absl::StartsWithIgnoreCase(request.url, "https:") &&
        !absl::StartsWithIgnoreCase(response.redirect, "https:")) {
      return Error(Code::kUnavailable, "the Hub redirects to an address without HTTPS");
    }
    // Once a request has left the Hub's scheme, host and port, the token does not rejoin it.
    on_hub = on_hub && absl::EqualsIgnoreCase(Origin(response.redirect), Origin(settings.endpoint));
    if (!on_hub) request.headers.resize(headers_without_token);
    request.url = std::move(response.redirect);
  }
  return Error(Code::kUnavailable, "more than {} redirects", kMaxRedirects);
}

}  // namespace

absl::StatusOr<std::optional<HubBytes>> HubGetRange(const HubSettings& settings,
                                                    std::string_view path, int64_t offset,
                                                    int64_t length) {
  // A server that ignores the range sends the file from its start, and is cut off after the range.
  ASSIGN_OR_RETURN(
      std::optional<GetResponse> response,
      Fetch(settings, path,
            {.headers = {fmt::format("Range: bytes={}-{}", offset, offset + length - 1)},
             .max_body_bytes = offset + length}));
  if (!response) return std::nullopt;
  const std::string_view range = Header(*response, "content-range");
  std::optional<int64_t> size = NumberAfter(range, "/");
  if (response->status == 416) return HubBytes{.file_size = size.value_or(0)};
  std::optional<int64_t> start = NumberAfter(range, "bytes ");
  if (response->status == 200) {
    start = 0;
    size = response->outcome == Outcome::kComplete
               ? std::ssize(response->body)
               : NumberAfter(Header(*response, "content-length"), "");
  }
  if (!size)
    return Error(Code::kUnavailable, "the server neither honours ranges nor gives the file's size");
  const int64_t end = std::min(offset + length, *size);
  if (!start || *start > offset || end < offset || *start + std::ssize(response->body) < end) {
    return Error(Code::kUnavailable, "the server sent another range than was asked for");
  }
  return HubBytes{response->body.substr(offset - *start, end - offset), *size};
}

absl::StatusOr<std::optional<std::string>> HubGet(const HubSettings& settings,
                                                  std::string_view path, int64_t limit) {
  ASSIGN_OR_RETURN(std::optional<GetResponse> response,
                   Fetch(settings, path, {.max_body_bytes = limit}));
  if (!response) return std::nullopt;
  if (response->status != 200) return Refusal(settings, *response);
  if (response->outcome == Outcome::kStoppedEarly) {
    return BadInput("larger than the limit of {}", FormatBytes(limit));
  }
  return std::move(response->body);
}

std::string PercentEncode(std::string_view text, std::string_view keep) {
  std::string encoded;
  for (const char letter : text) {
    if (absl::ascii_isalnum(letter) || absl::StrContains("-._~", letter) ||
        absl::StrContains(keep, letter)) {
      encoded += letter;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(letter));
    }
  }
  return encoded;
}

}  // namespace blockfit
