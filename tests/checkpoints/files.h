// Checkpoint files for tests: those that the real libraries wrote, and ones made on the spot.

#ifndef BLOCKFIT_TESTS_CHECKPOINTS_FILES_H_
#define BLOCKFIT_TESTS_CHECKPOINTS_FILES_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "quant/file/checkpoint.h"
#include "quant/layout/dtype.h"

namespace blockfit {

// "moe", "gguf" or "offload".
std::filesystem::path Fixture(std::string_view name);

// What the library that wrote a fixture says of it.
int64_t Expected(std::string_view fixture, std::string_view figure);

// A new, empty folder, with a space and an accent in its name.
std::filesystem::path NewFolder();

// A new folder with the fixture's files.
std::filesystem::path CopyOfFixture(std::string_view name);

// Makes the folders above it too.
void Put(const std::filesystem::path& file, std::string_view bytes);
std::string Get(const std::filesystem::path& file);

StoredTensor Stored(std::string name, std::vector<int64_t> shape, Dtype dtype = Dtype::kBfloat16);

// A whole safetensors file, whose values are all zero.
std::string SafetensorsBytes(const std::vector<StoredTensor>& tensors);

}  // namespace blockfit

#endif  // BLOCKFIT_TESTS_CHECKPOINTS_FILES_H_
