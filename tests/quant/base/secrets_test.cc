#include "quant/base/secrets.h"

#include <string_view>
#include <utility>

#include "gtest/gtest.h"

namespace blockfit {
namespace {

TEST(Secrets, AreMaskedWhereverTheyAreWritten) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"GET https://ann:p@ss@hub.test/a@v1 failed", "GET https://***@hub.test/a@v1 failed"},
      {"s3://b/m?X-Amz-Signature=abc&part=2&token=t",
       "s3://b/m?X-Amz-Signature=***&part=2&token=***"},
      {"HF_TOKEN=abc vllm serve --api-key sk-1 --port 80",
       "HF_TOKEN=*** vllm serve --api-key *** --port 80"},
      {"unknown flag '--admin_api_key=abc'", "unknown flag '--admin_api_key=***'"},
      {R"({"secret_key": "a\"b", "n": 1})", R"({"secret_key": ***, "n": 1})"},
      {"{'api_key': ['a', 'b'], 'port': 80}", "{'api_key': ***, 'port': 80}"},
      {"unknown engine 'https://ann:pass'; use vllm", "unknown engine 'https://*** use vllm"},
      {"no preset hf_AbCdEfGhIjKlMnOpQrSt", "no preset ***"},
      {"PASSWORD='never closed", "PASSWORD=***"},
  };
  for (const auto& [text, masked] : cases) EXPECT_EQ(WithoutSecrets(text), masked);
}

TEST(Secrets, OrdinaryTextIsUnchanged) {
  for (const std::string_view text :
       {"--max-total-tokens 4096 --ssl-keyfile /tls/k.pem --tokenizer a/b", "unknown key 'gpus'",
        "hf_quant_config.json: --api-key takes one value", "set HF_TOKEN: the model is gated",
        "https://huggingface.co/a/b@main", "--api-key --port",
        "token=", "http://127.0.0.1:8000: refused", "://"}) {
    EXPECT_EQ(WithoutSecrets(text), text);
  }
}

}  // namespace
}  // namespace blockfit
