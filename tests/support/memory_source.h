#ifndef BLOCKFIT_TESTS_SUPPORT_MEMORY_SOURCE_H_
#define BLOCKFIT_TESTS_SUPPORT_MEMORY_SOURCE_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "quant/file/byte_source.h"

namespace blockfit {

class MemorySource final : public ByteSource {
 public:
  MemorySource(std::string name, std::string_view bytes)
      : ByteSource(std::move(name), std::ssize(bytes)), bytes_(bytes) {}

 private:
  absl::Status Fill(int64_t offset, std::span<char> out) override {
    bytes_.copy(out.data(), out.size(), offset);
    return absl::OkStatus();
  }

  std::string_view bytes_;
};

// `bytes` must outlive the source.
inline std::unique_ptr<ByteSource> OpenMemory(std::string name, std::string_view bytes) {
  return std::make_unique<MemorySource>(std::move(name), bytes);
}

}  // namespace blockfit

#endif  // BLOCKFIT_TESTS_SUPPORT_MEMORY_SOURCE_H_
