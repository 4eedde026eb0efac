#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <memory>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "quant/base/file.h"
#include "quant/file/offload_folder.h"
#include "quant/file/output_folder.h"
#include "quant/layout/dtype.h"
#include "quant/tensor/tensor.h"
#include "tests/checkpoints/files.h"
#include "tests/support/status.h"

namespace blockfit {
namespace {

namespace fs = std::filesystem;
using Code = absl::StatusCode;
using ::testing::ElementsAre;

int64_t CountEntries(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), {});
}

FileNames OurFile(const std::string& /*folder*/) { return {"file"}; }

absl::Status WriteOne(const fs::path& target, const std::string& text, OutputOptions options = {}) {
  options.earlier_output = OurFile;
  ASSIGN_OR_RETURN(const std::unique_ptr<OutputFolder> output,
                   OutputFolder::Create(target, options));
  RETURN_IF_ERROR(output->AddFile("file", text));
  return output->Commit();
}

TEST(OutputFolder, ReplacesOnlyWithForceAndThenWholly) {
  const fs::path target = NewFolder() / "new" / "out";
  ASSERT_OK(WriteOne(target / "", "first"));
  EXPECT_THAT(WriteOne(target, "second"), FailsWith(Code::kAlreadyExists, "--force"));
  EXPECT_EQ(Get(target / "file"), "first");
  ASSERT_OK(WriteOne(target, "second", {.force = true}));
  EXPECT_EQ(Get(target / "file"), "second");
  EXPECT_EQ(CountEntries(target), 1);
  EXPECT_EQ(CountEntries(target.parent_path()), 1);
}

TEST(OutputFolder, NeverReplacesAnInputOrATree) {
  const fs::path root = NewFolder();
  Put(root / "blobs/abc", "weights");
  fs::create_directory(root / "snapshot");
  fs::create_symlink("../blobs/abc", root / "snapshot/model.safetensors");
  fs::create_directory_symlink("snapshot", root / "alias");
  fs::create_directory(root / "twin");
  fs::create_hard_link(root / "blobs/abc", root / "twin/file");
  const OutputOptions options = {.force = true, .inputs = {root / "snapshot/model.safetensors"}};
  for (const char* target : {"snapshot", "blobs", "alias", "twin"}) {
    EXPECT_THAT(WriteOne(root / target, "", options), IsBadInput("holds the input")) << target;
  }
  EXPECT_THAT(WriteOne(root, "", {.force = true}),
              FailsWith(Code::kAlreadyExists, "not recognised"));
  EXPECT_THAT(WriteOne(root / "blobs/abc", "", {.force = true}),
              FailsWith(Code::kAlreadyExists, "not a folder"));
  EXPECT_EQ(Get(root / "snapshot/model.safetensors"), "weights");
}

TEST(OutputFolder, KeepsAFileThatAppearsDuringTheRun) {
  const fs::path target = NewFolder() / "out";
  ASSERT_OK(WriteOne(target, "earlier"));
  ASSERT_OK_AND_ASSIGN(const auto output,
                       OutputFolder::Create(target, {.force = true, .earlier_output = OurFile}));
  Put(target / "notes", "mine");
  EXPECT_THAT(output->Commit(), FailsWith(Code::kAlreadyExists, "holds notes"));
  EXPECT_EQ(Get(target / "notes"), "mine");
}

TEST(Writers, KeepLinksAndPipes) {
  const fs::path root = NewFolder();
  ASSERT_OK(WriteOne(root / "out", "earlier"));
  fs::create_symlink("out", root / "to folder");
  fs::create_symlink("out/file", root / "to file");
  fs::create_symlink("absent", root / "dangling");
  ASSERT_EQ(mkfifo((root / "pipe").c_str(), 0600), 0);
  EXPECT_OK(WriteOne(root / "to folder", "second", {.force = true}));
  EXPECT_EQ(Get(root / "out/file"), "second");
  EXPECT_OK(WriteFile(root / "to file", "third"));
  EXPECT_EQ(Get(root / "out/file"), "third");
  for (const char* name : {"dangling", "pipe"}) {
    EXPECT_THAT(WriteOne(root / name, "", {.force = true}), FailsWith(Code::kAlreadyExists, name));
    EXPECT_THAT(WriteFile(root / name, ""), FailsWith(Code::kAlreadyExists, name));
  }
  for (const char* name : {"to folder", "to file", "dangling"}) {
    EXPECT_TRUE(fs::is_symlink(root / name)) << name;
  }
  EXPECT_TRUE(fs::is_fifo(root / "pipe"));

  // A link in the place of one of our files is the user's.
  fs::rename(root / "dangling", root / "out/file");
  EXPECT_THAT(WriteOne(root / "out", "", {.force = true}),
              FailsWith(Code::kAlreadyExists, "holds"));
}

TEST(OutputFolder, CheckRefusesWhatCreateDoesAndMakesNothing) {
  const fs::path root = NewFolder();
  Put(root / "notes/thesis", "");
  fs::create_symlink("absent", root / "dangling");
  ASSERT_OK_AND_ASSIGN(const auto running, OutputFolder::Create(root / "busy", {}));
  for (const std::string& name :
       std::vector<std::string>{"notes", "notes/thesis", "notes/thesis/out", "dangling/out", "busy",
                                std::string(250, 'n')}) {
    const absl::Status status = OutputFolder::Check(root / name, {.force = true});
    EXPECT_FALSE(status.ok()) << name;
    EXPECT_EQ(OutputFolder::Create(root / name, {.force = true}).status(), status);
  }
  EXPECT_OK(OutputFolder::Check(root / "new/out", {}));
  EXPECT_EQ(CountEntries(root), 3);
}

TEST(OutputFolder, ReportsLackOfSpaceFirstAndAFullDiskLosesNothing) {
  const fs::path target = NewFolder() / "out";
  ASSERT_OK(WriteOne(target, "earlier"));
  EXPECT_THAT(OutputFolder::Create(
                  target, {.force = true, .bytes = int64_t{1} << 62, .earlier_output = OurFile}),
              FailsWith(Code::kResourceExhausted, "not enough space"));

  rlimit before = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit small = {100, before.rlim_max};
  ASSERT_NE(std::signal(SIGXFSZ, SIG_IGN), SIG_ERR);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  const absl::Status status = WriteOne(target, std::string(1000, 'x'), {.force = true});
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &before), 0);
  EXPECT_THAT(status, FailsWith(Code::kResourceExhausted, "out/file"));
  EXPECT_EQ(Get(target / "file"), "earlier");
  EXPECT_EQ(CountEntries(target.parent_path()), 1);
}

TEST(OutputFolderDeathTest, AKillLeavesTheEarlierOutputAndTheNextRunTidiesUp) {
  const fs::path target = NewFolder() / "out";
  ASSERT_OK(WriteOne(target, "earlier"));
  const auto die_while_writing = [&] {
    const auto output = OutputFolder::Create(target, {.force = true, .earlier_output = OurFile});
    if (output.ok() && (*output)->AddFile("half", "...").ok()) kill(getpid(), SIGKILL);
  };
  EXPECT_EXIT(die_while_writing(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(Get(target / "file"), "earlier");
  ASSERT_OK(WriteOne(target, "later", {.force = true}));
  EXPECT_EQ(CountEntries(target), 1);
  EXPECT_EQ(CountEntries(target.parent_path()), 1);
}

TEST(OutputFolder, TwoRunsDoNotShareATarget) {
  const fs::path target = NewFolder() / "out";
  ASSERT_OK_AND_ASSIGN(const auto first, OutputFolder::Create(target, {}));
  ASSERT_OK(first->AddFile("file", "first"));
  EXPECT_THAT(WriteOne(target, "second"), FailsWith(Code::kFailedPrecondition, "another run"));
  ASSERT_OK(first->Commit());
  EXPECT_EQ(Get(target / "file"), "first");
}

TEST(OffloadFolder, ReadsAcceleratesFolderAndWritesTheSameBytes) {
  ASSERT_OK_AND_ASSIGN(const std::vector<OffloadEntry> entries,
                       ReadOffloadFolder(Fixture("offload")));
  std::vector<Tensor> tensors;
  tensors.reserve(entries.size());
  std::vector<NamedTensorView> views;
  for (const OffloadEntry& entry : entries) {
    ASSERT_OK_AND_ASSIGN(Tensor tensor, LoadOffloadEntry(entry));
    views.push_back({entry.name, tensors.emplace_back(std::move(tensor)).view()});
  }
  ASSERT_EQ(tensors.size(), 4);
  EXPECT_THAT(tensors[0].as<uint16_t>(), ElementsAre(0x3F80, 0xC000, 0x3F00, 0x4040, 0x4080, 0));
  EXPECT_THAT(tensors[1].shape(), ElementsAre());
  EXPECT_THAT(tensors[1].as<float>(), ElementsAre(2.5));
  EXPECT_THAT(tensors[2].shape(), ElementsAre(0, 3));

  const fs::path folder = NewFolder();
  ASSERT_OK(SaveOffloadFolder(folder, views));
  for (const OffloadEntry& entry : entries)
    EXPECT_EQ(Get(folder / (entry.name + ".dat")), Get(entry.path));
}

TEST(OffloadFolder, ReplacesOnlyItsOwnFiles) {
  const float value = 1;
  const auto save = [&value](const fs::path& folder, std::string_view name) {
    return SaveOffloadFolder(folder, {{{name, {{Dtype::kFloat32, &value, 1}, {}}}}},
                             /*force=*/true);
  };
  const fs::path folder = NewFolder();
  ASSERT_OK(save(folder, "first"));
  ASSERT_OK(save(folder, "second"));
  EXPECT_FALSE(fs::exists(folder / "first.dat"));
  Put(folder / "results.dat", "mine");
  EXPECT_THAT(save(folder, "third"), FailsWith(Code::kAlreadyExists, "results.dat"));
  EXPECT_THAT(save(CopyOfFixture("offload"), "w"),
              FailsWith(Code::kAlreadyExists, "not recognised"));
}

TEST(OffloadFolder, KeepsEveryBfloat16PatternInBothLayouts) {
  std::vector<uint16_t> patterns(65'536);
  std::iota(patterns.begin(), patterns.end(), 0);
  const Shape shape = {256, 256};
  const fs::path folder = NewFolder();
  ASSERT_OK(
      SaveOffloadFolder(folder, {{{"w", {{Dtype::kBfloat16, patterns.data(), 65'536}, shape}}}}));
  const std::string raw = Get(folder / "w.dat");
  ASSERT_EQ(raw.size(), 2 * patterns.size());
  std::string widened;
  for (size_t i = 0; i < raw.size(); i += 2) widened += std::string(2, '\0') + raw.substr(i, 2);
  for (const std::string& layout : {raw, widened}) {
    Put(folder / "w.dat", layout);
    ASSERT_OK_AND_ASSIGN(const std::vector<OffloadEntry> entries, ReadOffloadFolder(folder));
    ASSERT_OK_AND_ASSIGN(const Tensor tensor, LoadOffloadEntry(entries[0]));
    // Narrowing a NaN keeps it a NaN, but as in PyTorch not its payload.
    const auto is_nan = [](uint16_t bits) { return (bits & 0x7FFF) > 0x7F80; };
    const bool narrowed = layout.size() > raw.size();
    EXPECT_TRUE(std::ranges::equal(tensor.as<uint16_t>(), patterns, [&](uint16_t a, uint16_t b) {
      return a == b || (narrowed && is_nan(a) && is_nan(b));
    }));
  }
}

TEST(OffloadFolder, ReadsSafetensorsEntriesWithTheirCast) {
  const fs::path folder = NewFolder();
  std::string shard = SafetensorsBytes({Stored("stored", {1}, Dtype::kFloat32)});
  shard.replace(shard.size() - 2, 2, std::string{0x20, 0x40});  // 2.5
  Put(folder / "shard", shard);
  ASSERT_OK_AND_ASSIGN(const std::vector<OffloadEntry> entries, ParseOffloadIndex(R"({
      "cast": {"safetensors_file": "shard", "weight_name": "stored", "dtype": "float16"},
      "stored": {"safetensors_file": ")" + (folder / "shard").string() + R"("}})",
                                                                                  folder));
  ASSERT_OK_AND_ASSIGN(const Tensor cast, LoadOffloadEntry(entries[0]));
  EXPECT_THAT(cast.as<uint16_t>(), ElementsAre(0x4100));
  ASSERT_OK_AND_ASSIGN(const Tensor plain, LoadOffloadEntry(entries[1]));
  EXPECT_THAT(plain.as<float>(), ElementsAre(2.5));
  EXPECT_THAT(ParseOffloadIndex(R"({"other": {"safetensors_file": "shard"}})", folder),
              IsBadInput("not in the file"));
}

TEST(OffloadFolder, RefusesWrongSizesAndNamesThatLeaveTheFolder) {
  const fs::path folder = NewFolder() / "offload";
  Put(folder / "w.dat", "1234");
  Put(folder / "../secret.dat", "1234");
  const auto read = [&](const std::string& name, const std::string& shape) {
    return ParseOffloadIndex(R"({")" + name + R"(": {"dtype": "float32", "shape": )" + shape + "}}",
                             folder);
  };
  EXPECT_OK(read("w", "[1]"));
  EXPECT_THAT(read("w", "[2]"), IsBadInput("has 4 bytes, but float32 [2] takes 8"));
  EXPECT_THAT(read("w", "[-1]"), IsBadInput("w.shape[0]"));
  EXPECT_THAT(read("../secret", "[1]"), IsBadInput("outside the folder"));
  EXPECT_THAT(read(folder.parent_path() / "secret", "[1]"), IsBadInput("outside the folder"));
  const float value = 1;
  EXPECT_THAT(SaveOffloadFolder(NewFolder(), {{{"../w", {{Dtype::kFloat32, &value, 1}, {}}}}}),
              IsBadInput("outside the folder"));
}

}  // namespace
}  // namespace blockfit
