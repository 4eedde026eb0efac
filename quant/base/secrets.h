// Keeps keys, tokens and passwords out of reports, messages and logs.

#ifndef BLOCKFIT_QUANT_BASE_SECRETS_H_
#define BLOCKFIT_QUANT_BASE_SECRETS_H_

#include <string>
#include <string_view>

namespace blockfit {

// Whether a flag, variable or key of this name holds a secret, as --api-key and HF_TOKEN do.
bool NamesSecret(std::string_view name);

// `text` with *** in place of each secret: the credentials of a URL, the value that is assigned to
// a secret's name or follows its flag, and anything shaped like a Hub token or an API key.
std::string WithoutSecrets(std::string_view text);

}  // namespace blockfit

#endif  // BLOCKFIT_QUANT_BASE_SECRETS_H_
