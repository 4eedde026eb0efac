#include "quant/file/shards.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "fmt/format.h"
#include "quant/base/errors.h"
#include "quant/base/limits.h"
#include "quant/base/status_macros.h"
#include "quant/base/text.h"
#include "quant/base/units.h"
#include "quant/file/byte_source.h"
#include "quant/file/checkpoint.h"
#include "quant/file/folder.h"
#include "quant/file/gguf.h"
#include "quant/file/header_checks.h"
#include "quant/file/json_walk.h"
#include "quant/file/safetensors.h"

namespace blockfit {
namespace {

constexpr std::string_view kSafetensors = ".safetensors";
constexpr std::string_view kIndex = ".safetensors.index.json";
constexpr std::string_view kGguf = ".gguf";

// A server's latency, not its bandwidth, is what hundreds of headers cost.
constexpr size_t kRemoteReaders = 8;

// "model-00002-of-00004.safetensors".
struct ShardName {
  std::string_view stem;  // "model"
  size_t digits = 0;
  std::string_view tail;  // "-of-00004.safetensors"
  uint32_t count = 0;

  [[nodiscard]] std::string Numbered(uint32_t number) const {
    return fmt::format("{}-{:0{}}{}", stem, number, digits, tail);
  }
};

std::optional<ShardName> ParseShardName(std::string_view file) {
  const size_t of = file.rfind("-of-");
  const size_t dot = file.rfind('.');
  if (of == std::string_view::npos || dot == std::string_view::npos || dot < of)
    return std::nullopt;
  const size_t dash = file.substr(0, of).rfind('-');
  uint32_t number = 0;
  uint32_t count = 0;
  if (dash == std::string_view::npos ||
      !absl::SimpleAtoi(file.substr(dash + 1, of - dash - 1), &number) ||
      !absl::SimpleAtoi(file.substr(of + 4, dot - of - 4), &count) || count == 0) {
    return std::nullopt;
  }
  return ShardName{file.substr(0, dash), of - dash - 1, file.substr(of), count};
}

absl::Status CheckShardCount(size_t count) {
  if (count <= kMaxShards) return absl::OkStatus();
  return BadInput("more shards than the limit of {}", FormatCount(kMaxShards));
}

absl::StatusOr<bool> Has(const Folder& folder, std::string_view file) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> source, folder.Open(file));
  return source != nullptr;
}

absl::StatusOr<Checkpoint> ReadShard(const Folder& folder, std::string_view file, size_t shards) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> source, folder.Open(file));
  if (source == nullptr) {
    return Error(absl::StatusCode::kNotFound, "{}: {}{} is missing", folder.name(),
                 shards > 1 ? "the shard " : "", Abbreviate(file));
  }
  ASSIGN_OR_RETURN(const std::string start, source->Read(0, std::min<int64_t>(source->size(), 16)));
  const bool gguf = LooksLikeGguf(start) ||
                    (!LooksLikeSafetensors(start) && absl::EndsWithIgnoreCase(file, kGguf));
  return gguf ? ReadGgufHeader(*source) : ReadSafetensorsHeader(*source);
}

// In the order of `files`. After an error, or past the limit on tensors, the rest are not read.
std::vector<absl::StatusOr<Checkpoint>> ReadEachShard(const Folder& folder,
                                                      const std::vector<std::string>& files) {
  std::vector<absl::StatusOr<Checkpoint>> shards(files.size());
  std::atomic<size_t> next = 0;
  std::atomic<uint64_t> tensors = 0;
  const auto work = [&] {
    for (size_t i = next++; i < files.size(); i = next++) {
      shards[i] = ReadShard(folder, files[i], files.size());
      if (shards[i].ok()) tensors += shards[i]->tensors.size();
      if (!shards[i].ok() || tensors > kMaxCheckpointTensors) next = files.size();
    }
  };
  std::vector<std::jthread> readers(folder.local() ? 0
                                                   : std::min(files.size(), kRemoteReaders) - 1);
  for (std::jthread& reader : readers) reader = std::jthread(work);
  work();
  readers.clear();
  return shards;
}

absl::StatusOr<Checkpoint> ReadShards(const Folder& folder, const std::vector<std::string>& files) {
  std::vector<absl::StatusOr<Checkpoint>> shards = ReadEachShard(folder, files);
  size_t tensors = 0;
  for (const absl::StatusOr<Checkpoint>& shard : shards) {
    RETURN_IF_ERROR(shard.status());
    tensors += shard->tensors.size();
    RETURN_IF_ERROR(WithContext(folder.name(), CheckTensorCount(tensors)));
  }
  Checkpoint whole = *std::move(shards.front());
  whole.local = folder.local();
  whole.tensors.reserve(tensors);
  for (size_t i = 1; i < shards.size(); ++i) {
    Checkpoint shard = *std::move(shards[i]);
    whole.files.push_back(std::move(shard.files.front()));
    for (StoredTensor& tensor : shard.tensors) {
      tensor.file = static_cast<int32_t>(i);
      whole.tensors.push_back(std::move(tensor));
    }
  }
  RETURN_IF_ERROR(CheckNamesAndSums(whole));
  return whole;
}

struct ShardIndex {
  std::set<std::string, std::less<>> files;
  std::vector<std::string> tensors;
};

absl::StatusOr<ShardIndex> ParseIndex(std::string_view bytes) {
  ASSIGN_OR_RETURN(const std::string_view text, Utf8Text(bytes));
  ShardIndex index;
  RETURN_IF_ERROR(WalkJson(text, [&](const JsonEvent& event) {
    if (event.path.size() != 2 || event.path[0] != "weight_map") return absl::OkStatus();
    if (!index.files.contains(event.text)) {
      if (!StaysInFolder(event.text)) {
        return TensorError(event.path[1],
                           fmt::format("its shard '{}' must be a file name that does not reach "
                                       "outside the checkpoint's folder",
                                       Abbreviate(event.text)));
      }
      index.files.emplace(event.text);
      RETURN_IF_ERROR(CheckShardCount(index.files.size()));
    }
    index.tensors.push_back(event.path[1]);
    return CheckTensorCount(index.tensors.size());
  }));
  if (index.files.empty()) return BadInput("weight_map is missing or empty");
  return index;
}

absl::StatusOr<Checkpoint> ReadIndexed(const Folder& folder, ByteSource& file,
                                       std::string_view index_name) {
  if (file.size() > kMaxHeaderBytes) {
    return BadInput("{}: larger than the limit of {} MB", file.name(), kMaxHeaderBytes / 1'000'000);
  }
  ASSIGN_OR_RETURN(const std::string text, file.Read(0, file.size()));
  RETURN_IF_ERROR(RefuseStandIn(file.name(), text));
  const absl::StatusOr<ShardIndex> index = ParseIndex(text);
  RETURN_IF_ERROR(WithContext(file.name(), index.status()));

  const std::string_view subfolder = index_name.substr(0, index_name.rfind('/') + 1);
  std::vector<std::string> files;
  for (const std::string& shard : index->files) files.push_back(absl::StrCat(subfolder, shard));
  ASSIGN_OR_RETURN(Checkpoint checkpoint, ReadShards(folder, files));

  absl::flat_hash_set<std::string_view> stored;
  stored.reserve(checkpoint.tensors.size());
  for (const StoredTensor& tensor : checkpoint.tensors) stored.insert(tensor.name);
  for (const std::string& name : index->tensors) {
    if (!stored.contains(name)) {
      return WithContext(file.name(),
                         TensorError(name, "in the index, but missing from the shards"));
    }
  }
  return checkpoint;
}

// Parsing up to the limit on tensors would take over a second, and no index gives their number. Any
// other fault of a file is left for its reader to name.
absl::Status CheckCountAhead(const Folder& folder, const std::vector<std::string>& files) {
  uint64_t tensors = 0;
  for (const std::string& file : files) {
    const std::unique_ptr<ByteSource> source = folder.Open(file).value_or(nullptr);
    if (source == nullptr) break;
    const absl::StatusOr<uint64_t> count = absl::EndsWithIgnoreCase(file, kGguf)
                                               ? CountGgufEntries(*source)
                                               : CountSafetensorsEntries(*source);
    if (!count.ok() || *count > kMaxCheckpointTensors) break;
    tensors += *count;
    RETURN_IF_ERROR(WithContext(folder.name(), CheckTensorCount(tensors)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Checkpoint> ReadNumbered(const Folder& folder, const ShardName& shard) {
  RETURN_IF_ERROR(WithContext(folder.name(), CheckShardCount(shard.count)));
  // Some publishers count from 0, and then have one file more than the names say.
  ASSIGN_OR_RETURN(const bool from_zero, Has(folder, shard.Numbered(0)));
  std::vector<std::string> files;
  for (uint32_t number = from_zero ? 0 : 1; number <= shard.count; ++number) {
    files.push_back(shard.Numbered(number));
  }
  if (folder.local()) RETURN_IF_ERROR(CheckCountAhead(folder, files));
  return ReadShards(folder, files);
}

// A GGUF part that was renamed cannot be told from a whole file by its name.
absl::Status CheckSplitIsWhole(const Checkpoint& checkpoint) {
  const auto entry = checkpoint.metadata.find("split.count");
  size_t parts = 0;
  if (entry == checkpoint.metadata.end() || !absl::SimpleAtoi(entry->second, &parts) ||
      parts <= checkpoint.files.size()) {
    return absl::OkStatus();
  }
  return BadInput(
      "{}: one of {} shards, and the others are missing: their names must end like "
      "-00001-of-{:05}.gguf",
      checkpoint.files.front(), parts, parts);
}

absl::StatusOr<Checkpoint> ReadAnyFiles(const Folder& folder, std::string_view file) {
  const std::optional<ShardName> shard = ParseShardName(file);
  std::string index_name;
  if (file.ends_with(kIndex)) index_name = file;
  if (shard && file.ends_with(kSafetensors)) index_name = absl::StrCat(shard->stem, kIndex);
  if (!index_name.empty()) {
    ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> index, folder.Open(index_name));
    if (index != nullptr) return ReadIndexed(folder, *index, index_name);
  }
  return shard ? ReadNumbered(folder, *shard) : ReadShards(folder, {std::string(file)});
}

// Whether `choice` is the file's name, or stands in it between separators.
bool NameHasPart(std::string_view file, std::string_view choice) {
  const auto parts = [](std::string_view name) {
    return absl::StrCat(
        "-", absl::StrReplaceAll(absl::AsciiStrToLower(name), {{".", "-"}, {"/", "-"}}), "-");
  };
  return absl::StrContains(parts(file), parts(choice));
}

// One file for each checkpoint among `files`.
std::vector<std::string> Candidates(const std::vector<std::string>& files,
                                    std::string_view choice) {
  std::vector<std::string> candidates;
  absl::flat_hash_set<std::string> sharded;
  for (const std::string& file : files) {
    const std::string_view base = std::string_view(file).substr(file.rfind('/') + 1);
    // Indexes are found through their shards. A projector or an adapter is not a model, and macOS
    // leaves "._" files beside copies.
    if (!IsCheckpointName(file) || file.ends_with(kIndex) || !StaysInFolder(file) ||
        base.starts_with('.') || base.starts_with("adapter_") || NameHasPart(base, "mmproj") ||
        (!choice.empty() && !NameHasPart(file, choice))) {
      continue;
    }
    const std::optional<ShardName> shard = ParseShardName(file);
    if (!shard || sharded.insert(shard->Numbered(0)).second) candidates.push_back(file);
  }
  return candidates;
}

}  // namespace

bool IsCheckpointName(std::string_view file) {
  return absl::EndsWithIgnoreCase(file, kSafetensors) || absl::EndsWithIgnoreCase(file, kGguf) ||
         file.ends_with(kIndex);
}

absl::StatusOr<std::optional<std::string>> FindCheckpoint(const Folder& folder,
                                                          std::string_view choice) {
  if (choice.empty()) {
    for (const std::string_view ending : {kSafetensors, kIndex}) {
      std::string standard = absl::StrCat("model", ending);
      ASSIGN_OR_RETURN(const bool found, Has(folder, standard));
      if (found) return standard;
    }
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> files, folder.List());
  const std::vector<std::string> candidates = Candidates(files, choice);
  if (candidates.size() == 1) return candidates.front();
  if (candidates.size() > 1) {
    return BadInput("{} holds {} checkpoints; name one of them: {}", folder.name(),
                    candidates.size(), absl::StrJoin(candidates, ", "));
  }
  if (choice.empty()) return std::nullopt;
  return Error(absl::StatusCode::kNotFound, "{} has no checkpoint named like '{}'; it has: {}",
               folder.name(), Abbreviate(choice), absl::StrJoin(Candidates(files, {}), ", "));
}

absl::StatusOr<Checkpoint> ReadCheckpoint(const Folder& folder, std::string_view file) {
  ASSIGN_OR_RETURN(Checkpoint checkpoint, ReadAnyFiles(folder, file));
  RETURN_IF_ERROR(CheckSplitIsWhole(checkpoint));
  if (checkpoint.tensors.empty()) return BadInput("{}: holds no tensors", checkpoint.files.front());
  return checkpoint;
}

}  // namespace blockfit
