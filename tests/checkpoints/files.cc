#include "tests/checkpoints/files.h"

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "quant/base/file.h"
#include "quant/base/json.h"
#include "quant/file/checkpoint.h"
#include "quant/file/safetensors.h"
#include "quant/file/stored_type.h"
#include "quant/layout/dtype.h"

namespace blockfit {

namespace fs = std::filesystem;

fs::path Fixture(std::string_view name) { return fs::path("tests/checkpoints/data") / name; }

int64_t Expected(std::string_view fixture, std::string_view figure) {
  const JsonDocument expected = JsonDocument::Parse(Get(Fixture("expected.json")), "").value();
  return expected.root()[fixture][figure].Int().value();
}

fs::path NewFolder() {
  std::string path = fs::path(testing::TempDir()) / "modèle XXXXXX";
  EXPECT_NE(mkdtemp(path.data()), nullptr);
  return path;
}

fs::path CopyOfFixture(std::string_view name) {
  fs::path folder = NewFolder();
  for (const fs::path& file : fs::directory_iterator(Fixture(name)))
    Put(folder / file.filename(), Get(file));
  return folder;
}

void Put(const fs::path& file, std::string_view bytes) {
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
}

std::string Get(const fs::path& file) { return ReadFile(file).value(); }

StoredTensor Stored(std::string name, std::vector<int64_t> shape, Dtype dtype) {
  const int64_t bytes = StoredBytes(StoredTypeOf(dtype), shape).value();
  return {std::move(name), StoredTypeOf(dtype), std::move(shape), bytes};
}

std::string SafetensorsBytes(const std::vector<StoredTensor>& tensors) {
  std::string file = EncodeSafetensorsHeader(tensors);
  for (const StoredTensor& tensor : tensors) file.append(tensor.bytes, '\0');
  return file;
}

}  // namespace blockfit
