// A Hub repository at one revision, as a folder: the local cache first, then the network.

#ifndef BLOCKFIT_PLANNER_SOURCE_HUB_REPOSITORY_H_
#define BLOCKFIT_PLANNER_SOURCE_HUB_REPOSITORY_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "planner/source/hub/settings.h"
#include "quant/file/byte_source.h"
#include "quant/file/folder.h"

namespace blockfit {

// Whether `id` is "owner/name" by the Hub's rules.
bool IsHubId(std::string_view id);

class HubRepository final : public Folder {
 public:
  // Asks the Hub which files there are, since the cache may hold any few of them. If the Hub does
  // not answer, the cache stands in for it, as in huggingface_hub. `id` satisfies IsHubId; an empty
  // `revision` is "main".
  static absl::StatusOr<std::unique_ptr<HubRepository>> Create(HubSettings settings, std::string id,
                                                               std::string revision);

  [[nodiscard]] std::string name() const override;
  [[nodiscard]] bool local() const override { return false; }
  // The source fetches ranges as they are read.
  [[nodiscard]] absl::StatusOr<std::unique_ptr<ByteSource>> Open(
      std::string_view file) const override;
  // Subfolders too.
  [[nodiscard]] absl::StatusOr<std::vector<std::string>> List() const override;

  // A small file, in one request. None if the repository lacks it.
  [[nodiscard]] absl::StatusOr<std::optional<std::string>> Download(std::string_view file) const;

  // The cache's folder for this revision, which may hold any of its files. Null if there is none.
  [[nodiscard]] const Folder* snapshot() const { return snapshot_.get(); }
  // Whether the cache is all that can be read.
  [[nodiscard]] bool offline() const { return settings_.offline; }
  // Whether the Hub's list of files, or else the cache's record of it, rules out `file`.
  [[nodiscard]] bool Lacks(std::string_view file) const;

 private:
  HubRepository(HubSettings settings, std::string id, std::string revision);

  [[nodiscard]] std::string UrlPath(std::string_view file) const;
  [[nodiscard]] absl::StatusOr<std::vector<std::string>> FetchList() const;

  HubSettings settings_;
  std::string id_;
  std::string revision_;
  std::unique_ptr<Folder> snapshot_;
  // Sorted. Empty where a mirror offers no list.
  absl::StatusOr<std::vector<std::string>> files_;
  std::string absent_files_;  // The cache's ".no_exist" folder for this revision.
};

}  // namespace blockfit

#endif  // BLOCKFIT_PLANNER_SOURCE_HUB_REPOSITORY_H_
