#include "quant/cpu/launch.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "quant/base/errors.h"
#include "quant/cpu/options.h"
#include "quant/cpu/vector_kernels.h"
#include "quant/layout/dtype.h"

namespace blockfit {

absl::StatusOr<const VectorKernels*> PrepareLaunch(Dtype dtype, const CpuOptions& options,
                                                   std::initializer_list<BufferSize> buffers) {
  if (options.threads < 1) {
    return BadInput("threads must be at least 1, not {}", options.threads);
  }
  const std::vector<InstructionSet> supported = SupportedInstructionSets();
  const InstructionSet set = options.instruction_set.value_or(supported[0]);
  if (std::ranges::find(supported, set) == supported.end()) {
    return BadInput("this CPU lacks {}", InstructionSetName(set));
  }
  const VectorKernels* kernels = FindVectorKernels(set, dtype);
  if (kernels == nullptr) {
    return BadInput("the values must be bfloat16, float16 or float32, not {}", DtypeName(dtype));
  }
  for (const BufferSize& buffer : buffers) {
    if (std::cmp_not_equal(buffer.actual, buffer.expected)) {
      return BadInput("{} has {} elements, but the layout takes {}", buffer.name, buffer.actual,
                      buffer.expected);
    }
  }
  return kernels;
}

absl::StatusOr<int64_t> RowLength(int64_t count, int64_t rows) {
  if (rows == 0 && count == 0) return 0;
  if (rows > 0 && count % rows == 0) return count / rows;
  return BadInput("{} values do not make {} equal rows", count, rows);
}

}  // namespace blockfit
