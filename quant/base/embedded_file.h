#ifndef BLOCKFIT_QUANT_BASE_EMBEDDED_FILE_H_
#define BLOCKFIT_QUANT_BASE_EMBEDDED_FILE_H_

#include <string_view>

namespace blockfit {

// A file that the `embed_files` rule compiled into the program.
struct EmbeddedFile {
  std::string_view name;  // Without folder or extension.
  std::string_view text;
};

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_BASE_EMBEDDED_FILE_H_
