#include "tools/python/raise.h"

#include <string>

#include "absl/status/status.h"
#include "nanobind/nanobind.h"
#include "quant/base/errors.h"
#include "quant/base/secrets.h"
#include "quant/base/text.h"

namespace blockfit {

void RaiseIfError(const absl::Status& status) {
  if (status.ok()) return;
  const nanobind::gil_scoped_acquire locked;
  const nanobind::object type =
      nanobind::module_::import_("blockfit.errors")
          .attr(IsEnvironmentFailure(status) ? "ResourceError" : "InputError");
  const std::string message = Printable(WithoutSecrets(status.message()), /*keep_lines=*/true);
  PyErr_SetString(type.ptr(), message.c_str());
  throw nanobind::python_error();
}

}  // namespace blockfit
