#ifndef BLOCKFIT_QUANT_BASE_VERSION_H_
#define BLOCKFIT_QUANT_BASE_VERSION_H_

#include <string_view>

namespace blockfit {

inline constexpr std::string_view kVersion = "0.1.0";

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_BASE_VERSION_H_
