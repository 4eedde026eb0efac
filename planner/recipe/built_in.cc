#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "absl/base/call_once.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "configs/families/families.h"
#include "configs/parts/parts.h"
#include "configs/towers/towers.h"
#include "planner/recipe/recipe.h"
#include "quant/base/embedded_file.h"
#include "quant/base/json.h"
#include "quant/base/status_macros.h"

namespace blockfit::recipe {
namespace {

struct LazyRecipe {
  absl::once_flag once;
  absl::StatusOr<RecipePtr> recipe;
};

struct Shelf {
  std::string_view noun;
  std::span<const EmbeddedFile> files;
  std::vector<LazyRecipe> recipes = std::vector<LazyRecipe>(files.size());
};

Shelf& ShelfOf(RecipeKind kind) {
  // Never destroyed, because other threads may still be reading at exit.
  static auto* const kShelves = new std::array<Shelf, 3>{
      {{"family", BuiltInFamilies()}, {"tower", BuiltInTowers()}, {"part", BuiltInParts()}}};
  return (*kShelves)[static_cast<size_t>(kind)];
}

absl::StatusOr<RecipePtr> ReadEmbedded(RecipeKind kind, const EmbeddedFile& file) {
  ASSIGN_OR_RETURN(
      const JsonDocument document,
      JsonDocument::Parse(file.text, absl::StrCat(ShelfOf(kind).noun, " ", file.name)));
  return ReadRecipe(kind, document.root(), document);
}

}  // namespace

std::span<const EmbeddedFile> BuiltInFiles(RecipeKind kind) { return ShelfOf(kind).files; }

absl::StatusOr<RecipePtr> FindBuiltIn(RecipeKind kind, std::string_view name) {
  Shelf& shelf = ShelfOf(kind);
  const auto file = std::ranges::lower_bound(shelf.files, name, {}, &EmbeddedFile::name);
  if (file == shelf.files.end() || file->name != name) return nullptr;
  LazyRecipe& lazy = shelf.recipes[file - shelf.files.begin()];
  absl::call_once(lazy.once, [&] { lazy.recipe = ReadEmbedded(kind, *file); });
  return lazy.recipe;
}

}  // namespace blockfit::recipe
