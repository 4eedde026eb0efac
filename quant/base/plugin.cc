#include "quant/base/plugin.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "quant/base/errors.h"
#include "quant/base/status_macros.h"

namespace blockfit {
namespace {

namespace fs = std::filesystem;

fs::path RealPath(const char* path) {
  std::error_code ignored;  // An empty path then finds nothing.
  return fs::canonical(path, ignored);
}

// The program or shared library that this code was linked into.
fs::path OwnModule() {
  Dl_info info{};
  link_map* module = nullptr;
  dladdr1(reinterpret_cast<void*>(&OwnModule), &info, reinterpret_cast<void**>(&module),
          RTLD_DL_LINKMAP);
  const bool is_program = module == nullptr || module->l_name[0] == '\0';
  return RealPath(is_program ? "/proc/self/exe" : module->l_name);
}

}  // namespace

absl::StatusOr<std::string> FindShippedFile(std::string_view workspace_path) {
  const fs::path module = OwnModule();
  const fs::path installed =
      module.parent_path().parent_path() / "lib" / fs::path(workspace_path).filename();
  std::vector<fs::path> places = {
      installed, fs::path(module.string() + ".runfiles") / "blockfit" / workspace_path};
  if (const char* runfiles = std::getenv("RUNFILES_DIR")) {  // NOLINT(concurrency-mt-unsafe)
    places.push_back(fs::path(runfiles) / "blockfit" / workspace_path);
  }
  for (const fs::path& place : places) {
    if (std::error_code ignored; fs::exists(place, ignored)) return place.string();
  }
  return Error(absl::StatusCode::kUnavailable, "{} is missing", installed.string());
}

absl::StatusOr<void*> LoadPlugin(std::string_view workspace_path, const char* symbol) {
  ASSIGN_OR_RETURN(const std::string path, FindShippedFile(workspace_path));
  void* plugin = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* address = plugin == nullptr ? nullptr : dlsym(plugin, symbol);
  if (address != nullptr) return address;
  return absl::UnavailableError(dlerror());  // NOLINT(concurrency-mt-unsafe): glibc's is per thread
}

}  // namespace blockfit
