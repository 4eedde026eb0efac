#include <memory>
#include <string>
#include <thread>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/capi/blockfit.h"

namespace {

using ::testing::HasSubstr;
using OwnedAnswer = std::unique_ptr<blockfit_answer, decltype(&blockfit_answer_free)>;

// The model is gone before the answer is used.
OwnedAnswer Ask(const char* question, const char* request) {
  blockfit_model* model = nullptr;
  EXPECT_EQ(blockfit_model_load("llama-3.1-8b", nullptr, &model), BLOCKFIT_OK);
  blockfit_answer* answer = nullptr;
  blockfit_ask(question, model, request, &answer);
  blockfit_model_free(model);
  return {answer, blockfit_answer_free};
}

std::string Rendered(const OwnedAnswer& answer, const char* format) {
  char* text = nullptr;
  if (blockfit_answer_render(answer.get(), format, &text) != BLOCKFIT_OK)
    return blockfit_last_error();
  std::string copy = text;
  blockfit_text_free(text);
  return copy;
}

TEST(CapiTest, AnswersOutliveTheirModelAndRequest) {
  EXPECT_THAT(Rendered(Ask("size", nullptr), "json"), HasSubstr("8030261248"));
  EXPECT_THAT(Rendered(Ask("size", nullptr), "text"), HasSubstr("GiB"));
  EXPECT_THAT(Rendered(Ask("plan", R"({"gpu": "h100"})"), "html"), HasSubstr("<svg"));
  EXPECT_TRUE(blockfit_answer_passes(Ask("plan", R"({"gpu": "h100"})").get()));
  EXPECT_FALSE(blockfit_answer_passes(Ask("plan", R"({"gpu": "h100", "concurrency": 999})").get()));
}

TEST(CapiTest, FailuresLeaveNullAndTheirCauseOnTheirOwnThread) {
  EXPECT_EQ(Ask("pln", nullptr), nullptr);
  EXPECT_THAT(blockfit_last_error(), HasSubstr("did you mean 'plan'"));
  EXPECT_EQ(Ask("size", R"({"model": "gpt2"})"), nullptr);
  std::jthread([] { EXPECT_STREQ(blockfit_last_error(), ""); }).join();
  EXPECT_THAT(blockfit_last_error(), HasSubstr("loaded already"));
  EXPECT_THAT(Rendered(Ask("size", nullptr), "pdf"), HasSubstr("unknown format"));

  blockfit_model* model = nullptr;
  EXPECT_EQ(blockfit_model_load("-", nullptr, &model), BLOCKFIT_BAD_INPUT);
  EXPECT_EQ(blockfit_model_load("gpt2", R"({"revison": "a"})", &model), BLOCKFIT_BAD_INPUT);
  EXPECT_EQ(blockfit_model_load(nullptr, nullptr, &model), BLOCKFIT_BAD_INPUT);
  EXPECT_EQ(blockfit_model_load("gpt2", nullptr, nullptr), BLOCKFIT_BAD_INPUT);
  EXPECT_EQ(model, nullptr);
}

TEST(CapiTest, NoErrorRepeatsASecret) {
  EXPECT_EQ(Ask("size", R"({"dtype": "https://me:PLANTED@example.test"})"), nullptr);
  EXPECT_THAT(blockfit_last_error(), HasSubstr("https://***@example.test"));
}

TEST(CapiTest, ALoadedModelStandsForThatOfACommand) {
  const auto plan =
      Ask("plan", R"({"gpu": "h100", "command": "vllm serve /mounted --max-model-len 96"})");
  EXPECT_THAT(Rendered(plan, "text"), HasSubstr("at 96 tokens"));
}

TEST(CapiTest, ALedgerComesFromASearchsJsonAndSharesAPrefix) {
  const std::string json = Rendered(Ask("search", R"({"gpu": "h100", "page_tokens": 16})"), "json");
  blockfit_ledger* ledger = nullptr;
  EXPECT_EQ(blockfit_ledger_from_json(R"({"cache": {}})", 0, &ledger), BLOCKFIT_BAD_INPUT);
  ASSERT_EQ(blockfit_ledger_from_json(json.c_str(), 0, &ledger), BLOCKFIT_OK);
  blockfit_ticket ticket = 0;
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(blockfit_ledger_admit_with_prefix(ledger, 176, 1, 160, &ticket), BLOCKFIT_LEDGER_OK);
  EXPECT_EQ(blockfit_ledger_get_usage(ledger).used_pages, 13);
  blockfit_ledger_free(ledger);
}

TEST(CapiTest, LedgerCountsPages) {
  blockfit_ledger* ledger = nullptr;
  EXPECT_EQ(blockfit_ledger_create(Ask("size", nullptr).get(), 0, &ledger), BLOCKFIT_BAD_INPUT);
  ASSERT_EQ(blockfit_ledger_create(Ask("plan", R"({"gpu": "h100", "page_tokens": 16})").get(), 11,
                                   &ledger),
            BLOCKFIT_OK);

  // vLLM keeps one page for itself.
  blockfit_ticket ticket = 0;
  blockfit_ticket refused = 0;
  EXPECT_EQ(blockfit_ledger_admit(ledger, 17, &ticket), BLOCKFIT_LEDGER_OK);
  EXPECT_EQ(blockfit_ledger_get_usage(ledger).used_pages, 2);
  EXPECT_EQ(blockfit_ledger_grow(ledger, ticket, 160), BLOCKFIT_LEDGER_OK);
  EXPECT_EQ(blockfit_ledger_admit(ledger, 1, &refused), BLOCKFIT_LEDGER_CACHE_FULL);
  EXPECT_EQ(blockfit_ledger_release(ledger, ticket), BLOCKFIT_LEDGER_OK);
  EXPECT_EQ(blockfit_ledger_release(ledger, ticket), BLOCKFIT_LEDGER_UNKNOWN_TICKET);
  blockfit_ledger_free(ledger);
}

}  // namespace
