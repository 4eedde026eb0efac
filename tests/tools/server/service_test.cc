#include "tools/server/service.h"

#include <chrono>
#include <fstream>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "boost/json.hpp"
#include "fmt/format.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "planner/model/model.h"
#include "tests/tools/server/client.h"
#include "tools/api/question.h"
#include "tools/server/http.h"
#include "tools/server/model_cache.h"

namespace blockfit {
namespace {

using ::testing::HasSubstr;

constexpr std::string_view kPreset = R"({"model": "llama-3.1-8b"})";

struct CountRequest {
  int64_t most = 100;
};

// A small question, so that this test needs little of the planner built with TSan.
Question CountBlocks(const QuestionInfo& info) {
  return {info,
          Options<CountRequest>{
              Bind({.name = "most", .type = OptionType::kInteger}, &CountRequest::most, Integer(1)),
              {{.name = "file", .type = OptionType::kJsonFile},
               [](const JsonNode& value, Environment& environment, CountRequest&) {
                 return environment.ReadJson(value).status();
               }}},
          [](const Model* model, const CountRequest& request, Environment&) {
            const int blocks = model->inventory().value()->num_blocks();
            return absl::StatusOr<Answer>(
                {.to_json = [=] { return boost::json::object{{"blocks", blocks}}; },
                 .to_document = [] { return report::Document{.title = "Blocks"}; },
                 .check_failure = blocks > request.most ? "too many blocks" : ""});
          }};
}

std::string Config(int layers) {
  return fmt::format(R"({{"model_type": "llama", "num_hidden_layers": {}}})", layers);
}

struct ServiceTest : ::testing::Test {
  ServiceTest() { Restart({}); }

  void Restart(const ServiceOptions& options) {
    server.reset();
    service = MakeService(questions, options);
    server = HttpServer::Start({.connection_threads = 2}, *service).value();
  }

  Reply Send(std::string_view request) const { return Client(server->port()).Exchange(request); }

  void ExpectError(std::string_view request, int status, const std::string& cause) const {
    const Reply reply = Send(request);
    EXPECT_EQ(reply.status, status) << request;
    EXPECT_THAT(boost::json::parse(reply.body).at("error").as_string().c_str(), HasSubstr(cause));
  }

  bool IsDeferred(std::string path, std::string_view body) const {
    return std::holds_alternative<SlowWork>(
        service->Handle({.method = "POST", .path = std::move(path), .body = std::string(body)}));
  }

  const std::vector<Question> questions = {
      CountBlocks({.name = "count", .check = "Fail past `most`", .served = true}),
      CountBlocks({.name = "slow", .served = true, .slow = true}), CountBlocks({.name = "local"})};
  std::unique_ptr<HttpHandler> service;
  std::unique_ptr<HttpServer> server;
};

TEST_F(ServiceTest, AnswersInTheFormatAskedFor) {
  const Reply json = Send(Post("/v1/count", R"({"model": "llama-3.1-8b"})"));
  EXPECT_EQ(boost::json::parse(json.body).at("blocks"), 32);
  const Reply html = Send(Post("/v1/count", R"({"model": "llama-3.1-8b", "format": "html"})"));
  EXPECT_THAT(html.head, HasSubstr("Content-Type: text/html"));
  EXPECT_THAT(html.body, HasSubstr("<h1>Blocks"));
}

TEST_F(ServiceTest, BadRequestsGetTheirCauseAsJson) {
  ExpectError(Post("/v1/count", "{"), 400, "JSON");
  ExpectError(Post("/v1/count", "[]"), 400, "object");
  ExpectError(Post("/v1/count", R"({"model": "gpt2", "mostt": 1})"), 400, "'most'");
  ExpectError(Post("/v1/count", R"({"model": )" + Config(-1) + "}"), 400, "num_hidden_layers");
  ExpectError(Post("/v1/count", R"({"model": "gpt2", "format": "pdf"})"), 400, "format");
  ExpectError(Post("/v1/count", R"({"model": "gpt2", "most": 1, "check": true})"), 422, "too many");
  ExpectError(Post("/v1/cont", "{}"), 404, "/v1/count");
  ExpectError(Post("/v1/local", "{}"), 404, "unknown path");
  ExpectError(Get("/v1/count"), 405, "POST");
  ExpectError("hello\r\n\r\n", 400, "HTTP");
}

TEST_F(ServiceTest, ARequestCannotNameAFile) {
  const std::string path = ::testing::TempDir() + "/config.json";
  std::ofstream(path) << Config(2);
  EXPECT_EQ(Send(Post("/v1/count", fmt::format(R"({{"model": "{}"}})", path))).status, 403);
  for (const std::string_view key : {"family", "file"}) {
    const std::string body = fmt::format(R"({{"model": "gpt2", "{}": "{}"}})", key, path);
    EXPECT_EQ(Send(Post("/v1/count", body)).status, 403) << body;
  }
}

TEST_F(ServiceTest, ATokenGuardsQuestionsAndMetricsButNotHealthOrThePage) {
  Restart({.token = "secret"});
  for (const std::string_view wrong :
       {"", "Bearer ", "Bearer secre", "Bearer secretsecret", "secret"}) {
    ExpectError(Post("/v1/count", kPreset, fmt::format("Authorization: {}\r\n", wrong)), 401,
                "token");
  }
  EXPECT_EQ(Send(Post("/v1/count", kPreset, "authorization: bearer secret\r\n")).status, 200);
  EXPECT_EQ(Send(Get("/metrics")).status, 401);
  EXPECT_EQ(Send(Get("/healthz")).status, 200);
  EXPECT_THAT(Send(Get("/")).body, HasSubstr("<form>"));
}

TEST_F(ServiceTest, OnlyQuickQuestionsAboutSmallCachedModelsRunOnAConnectionThread) {
  const std::string deep = R"({"model": )" + Config(1000) + "}";
  EXPECT_TRUE(IsDeferred("/v1/count", kPreset));
  Send(Post("/v1/count", kPreset));
  Send(Post("/v1/count", deep));
  EXPECT_FALSE(IsDeferred("/v1/count", kPreset));
  EXPECT_TRUE(IsDeferred("/v1/count", absl::StrCat(kPreset, std::string(100'000, ' '))));
  EXPECT_TRUE(IsDeferred("/v1/slow", kPreset));
  EXPECT_TRUE(IsDeferred("/v1/count", deep));
  EXPECT_TRUE(IsDeferred("/v1/count", R"({"model": "llama-3.1-8b", "hf_overrides": {}})"));
}

TEST_F(ServiceTest, LoadingAModelDoesNotQueueBehindSlowQuestionsOrLargeRequests) {
  const auto lane = [&](const std::string& path, std::string_view body) {
    const HttpRequest request{.method = "POST", .path = path, .body = std::string(body)};
    return std::get<SlowWork>(service->Handle(request)).lane;
  };
  EXPECT_EQ(lane("/v1/count", kPreset), Lane::kBrief);
  EXPECT_EQ(lane("/v1/slow", kPreset), Lane::kLong);
  EXPECT_EQ(lane("/v1/count", std::string(2'000'000, ' ')), Lane::kBulky);
}

TEST_F(ServiceTest, ManyClientsGetTheirOwnAnswersWhileTheCacheChurns) {
  Restart({.cache = {.models = 3}});
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&] {
        Client client(server->port());
        for (int i = 0; i < 25; ++i) {
          const int layers = 1 + i % 5;
          const Reply reply =
              client.Exchange(Post("/v1/count", R"({"model": )" + Config(layers) + "}"));
          EXPECT_EQ(boost::json::parse(reply.body).at("blocks"), layers);
          EXPECT_EQ(client.Exchange(Post("/v1/count", kPreset)).status, 200);
        }
      });
    }
  }
  const std::string metrics = Send(Get("/metrics")).body;
  EXPECT_THAT(metrics, HasSubstr(R"(blockfit_requests_total{route="/v1/count",status="200"} 200)"));
  EXPECT_THAT(metrics, HasSubstr("blockfit_cached_models 3\n"));
}

TEST_F(ServiceTest, OpenApiListsTheOptionsOfEachRoute) {
  const boost::json::value api = boost::json::parse(Send(Get("/openapi.json")).body);
  const boost::json::value& options = api.at_pointer(
      "/paths/~1v1~1count/post/requestBody/content/application~1json/schema/properties");
  EXPECT_EQ(options.at_pointer("/most/type/0"), "integer");
  EXPECT_THAT(serialize(options.at("model")), HasSubstr("llama-3.1-8b"));
  EXPECT_FALSE(api.at("paths").as_object().contains("/v1/local"));
}

TEST(ModelCacheTest, EvictsByUseSizeAndAge) {
  const Model model = Model::FromConfig(Config(2)).value();
  ModelCache cache({.models = 2, .bytes = 100'000});
  cache.Insert("a", model);
  cache.Insert("b", model);
  EXPECT_TRUE(cache.Find("a"));
  cache.Insert("c", model);
  EXPECT_FALSE(cache.Find("b"));
  cache.Insert(std::string(200'000, 'd'), model);
  EXPECT_TRUE(cache.Find("a"));
  cache.Insert(std::string(60'000, 'e'), model);
  cache.Insert(std::string(60'000, 'f'), model);
  EXPECT_EQ(cache.size(), 1);

  ModelCache expiring({.age = std::chrono::seconds(0)});
  expiring.Insert("a", model);
  EXPECT_FALSE(expiring.Find("a"));
}

}  // namespace
}  // namespace blockfit
