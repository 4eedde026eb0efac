// Precompiled for every source file, because parsing these is most of a compile. Files still
// include what they use: outside workspaces build without this header.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "fmt/format.h"
#include "fmt/ranges.h"

#ifdef BLOCKFIT_PRELUDE_JSON
#include "boost/json.hpp"
#endif

#ifdef BLOCKFIT_PRELUDE_TEST
#include <fstream>
#include <random>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#endif
