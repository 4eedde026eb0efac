#include "tools/server/http.h"

#include <atomic>
#include <chrono>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <new>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "quant/base/cancellation.h"
#include "tests/support/status.h"
#include "tests/tools/server/client.h"

namespace blockfit {
namespace {

using std::chrono::milliseconds;
using ::testing::HasSubstr;

constexpr size_t kLargeBytes = size_t{48} << 20;

template <typename Condition>
void WaitUntil(const Condition& condition) {
  while (!condition()) std::this_thread::sleep_for(milliseconds(1));
}

// Echoes the request. Work on /slow and /bulky ends only when the test says so. The answer to
// /large is more than a socket's buffers take.
struct Echo : HttpHandler {
  HttpReply Handle(HttpRequest request) override {
    HttpResponse response{200, "text/plain", request.method + request.path + " " + request.body};
    if (request.path == "/large") response.body.resize(kLargeBytes);
    if (request.path == "/deferred") return SlowWork{.run = [response] { return response; }};
    if (request.path == "/greedy") throw std::bad_alloc();
    if (request.path == "/greedy/later") {
      return SlowWork{.run = []() -> HttpResponse { throw std::bad_alloc(); }};
    }
    if (request.path == "/endless") {
      return SlowWork{.run = [this, response] {
        ++working;
        WaitUntil([] { return !CheckCancelled().ok(); });
        --working;
        return response;
      }};
    }
    if (request.path != "/slow" && request.path != "/bulky") return response;
    const auto run = [this, response] {
      ++working;
      finished.wait();
      return response;
    };
    return SlowWork{.run = run, .lane = request.path == "/slow" ? Lane::kLong : Lane::kBulky};
  }
  void CountResponse(std::string_view path, int status,
                     std::chrono::duration<double> /*elapsed*/) override {
    const std::scoped_lock lock(mutex);
    counted.push_back(absl::StrCat(status, path));
  }
  HttpResponse Refuse(int status, std::string_view cause) override {
    return {status, "text/plain", std::string(cause)};
  }
  void CountConnections(int change) override { connections += change; }

  std::promise<void> finish;
  std::shared_future<void> finished = finish.get_future();
  std::atomic<int> working = 0;
  std::atomic<int> connections = 0;
  std::mutex mutex;
  std::vector<std::string> counted;
};

struct HttpTest : ::testing::Test {
  uint16_t Start(const HttpOptions& options = {}) {
    server = HttpServer::Start(options, echo).value();
    return server->port();
  }

  Echo echo;
  std::unique_ptr<HttpServer> server;
};

TEST_F(HttpTest, ServesPipelinedChunkedAndHeadRequestsOnOneConnection) {
  Client client(Start());
  EXPECT_THAT(server->url(), ::testing::StartsWith("http://127.0.0.1:"));
  client.Send(
      Post("/a?query", "one") + "HEAD /b HTTP/1.1\r\n\r\n" +
      "POST /c HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nt\r\n2\r\nwo\r\n0\r\n\r\n");
  EXPECT_EQ(client.Receive().body, "POST/a one");
  EXPECT_THAT(client.Receive(/*has_body=*/false).head, HasSubstr("Content-Length: 6\r\n"));
  EXPECT_EQ(client.Receive().body, "POST/c two");
  EXPECT_EQ(client.Exchange("GET /d HTTP/1.0\r\n\r\n").body, "GET/d ");
  EXPECT_EQ(client.Receive().status, 0);
}

TEST_F(HttpTest, AsksForABodyThatTheClientHoldsBack) {
  Client client(Start());
  client.Send("POST /a HTTP/1.1\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n");
  EXPECT_EQ(client.Receive(/*has_body=*/false).status, 100);
  EXPECT_EQ(client.Exchange("hi").body, "POST/a hi");
}

TEST_F(HttpTest, RefusesWhatIsMalformedOrTooLarge) {
  const uint16_t port = Start({.max_header_bytes = 200, .max_body_bytes = 100});
  EXPECT_EQ(Client(port).Exchange("hello\r\n\r\n").status, 400);
  EXPECT_EQ(Client(port).Exchange(Get("/" + std::string(300, 'a'))).status, 431);
  EXPECT_EQ(Client(port).Exchange(Post("/", std::string(100, 'a'))).status, 200);
  const Reply large = Client(port).Exchange(Post("/", std::string(1 << 20, 'a')));
  EXPECT_EQ(large.status, 413);
  EXPECT_THAT(large.body, HasSubstr("limit of 100 bytes"));
  const std::string chunk = "40\r\n" + std::string(64, 'a') + "\r\n";
  EXPECT_EQ(Client(port)
                .Exchange("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk + chunk)
                .status,
            413);
}

TEST_F(HttpTest, AnUploadCountsForWhatHasArrived) {
  const uint16_t port = Start({.small_body_bytes = 10, .large_bodies_budget_bytes = 150});
  const std::string body(100, 'a');
  Client first(port);
  first.Send("POST / HTTP/1.1\r\nContent-Length: 100\r\nExpect: 100-continue\r\n\r\n");
  ASSERT_EQ(first.Receive(/*has_body=*/false).status, 100);
  EXPECT_EQ(Client(port).Exchange(Post("/", body)).status, 200);

  first.Send(body.substr(1));
  WaitUntil([&] { return Client(port).Exchange(Post("/", body)).status == 429; });
  const std::string chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
  EXPECT_EQ(Client(port).Exchange(chunked + "40\r\n" + std::string(64, 'a')).status, 429);
  EXPECT_EQ(Client(port).Exchange(chunked + "2\r\nhi\r\n0\r\n\r\n").body, "POST/ hi");
  // Answers have a budget of their own.
  EXPECT_EQ(Client(port).Exchange(Get("/" + body)).status, 200);
  EXPECT_EQ(first.Exchange("a").status, 200);
  EXPECT_EQ(Client(port).Exchange(Post("/", body)).status, 200);
}

TEST_F(HttpTest, ALackOfMemoryCostsOneRequest) {
  const uint16_t port = Start();
  EXPECT_EQ(Client(port).Exchange(Get("/greedy")).status, 503);
  EXPECT_EQ(Client(port).Exchange(Get("/greedy/later")).status, 503);
  EXPECT_EQ(Client(port).Exchange(Get("/deferred")).status, 200);
}

TEST_F(HttpTest, WorkIsCancelledWhenItsClientLeaves) {
  const uint16_t port = Start({.timeout = std::chrono::hours(1)});
  {
    const Client client(port);
    client.Send(Get("/endless"));
    WaitUntil([&] { return echo.working == 1; });
  }
  WaitUntil([&] { return echo.working == 0 && echo.connections == 0; });
  EXPECT_THAT(echo.counted, ::testing::IsEmpty());
}

TEST_F(HttpTest, AnAnswerThatNobodyReadsCountsAgainstTheBudget) {
  const uint16_t port = Start({.large_bodies_budget_bytes = kLargeBytes / 2});
  {
    Client stalled(port);
    stalled.Send(Get("/large"));
    ASSERT_EQ(stalled.Receive(/*has_body=*/false).status, 200);
    EXPECT_EQ(Client(port).Exchange(Get("/large")).status, 429);
    EXPECT_EQ(Client(port).Exchange(Get("/")).status, 200);
  }
  WaitUntil([&] { return echo.connections == 0; });
  EXPECT_EQ(Client(port).Exchange(Get("/large")).body.size(), kLargeBytes);
}

TEST_F(HttpTest, RefusesConnectionsPastTheLimitUntilOneCloses) {
  const uint16_t port = Start({.max_connections = 1});
  {
    Client first(port);
    ASSERT_EQ(first.Exchange(Get("/")).status, 200);
    EXPECT_THAT(Client(port).Exchange(Get("/")).body, HasSubstr("limit of 1 connections"));
  }
  WaitUntil([&] { return echo.connections == 0; });
  EXPECT_EQ(Client(port).Exchange(Get("/")).status, 200);
}

TEST_F(HttpTest, TimesOutIdleConnectionsUnfinishedRequestsAndSlowWork) {
  const uint16_t port = Start({.timeout = milliseconds(200), .idle_timeout = milliseconds(500)});
  Client idle(port);
  Client unfinished(port);
  unfinished.Send("POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc");
  EXPECT_EQ(Client(port).Exchange(Get("/slow")).status, 503);
  EXPECT_EQ(unfinished.Receive().status, 408);
  EXPECT_EQ(idle.Receive().status, 0);
  echo.finish.set_value();
  server.reset();
  EXPECT_THAT(echo.counted, ::testing::UnorderedElementsAre("503/slow", "408"));
}

TEST_F(HttpTest, SlowWorkAndStalledClientsHoldUpNobodyOnTheSameThread) {
  const uint16_t port = Start({.connection_threads = 1, .slow_work_threads = 1});
  std::deque<Client> stalled;
  for (int i = 0; i < 100; ++i) stalled.emplace_back(port).Send(i % 2 == 0 ? "" : "GET / HT");
  Client slow(port);
  slow.Send(Get("/slow"));
  WaitUntil([&] { return echo.working == 1; });
  EXPECT_EQ(Client(port).Exchange(Get("/")).status, 200);
  EXPECT_EQ(Client(port).Exchange(Get("/deferred")).status, 200);
  echo.finish.set_value();
  EXPECT_EQ(slow.Receive().body, "GET/slow ");
}

TEST_F(HttpTest, StoppingFinishesBegunRequestsAndClosesTheRest) {
  const uint16_t port = Start();
  std::jthread stopping;
  Client idle(port);
  Client uploading(port);
  Client slow(port);
  uploading.Send("POST /a HTTP/1.1\r\nContent-Length: 2\r\n\r\nh");
  slow.Send(Get("/slow"));
  WaitUntil([&] { return echo.working == 1; });

  stopping = std::jthread([&] { server.reset(); });
  EXPECT_EQ(idle.Receive().status, 0);
  EXPECT_FALSE(Client(port).connected());
  EXPECT_EQ(uploading.Exchange("i").body, "POST/a hi");
  echo.finish.set_value();
  const Reply last = slow.Receive();
  EXPECT_EQ(last.status, 200);
  EXPECT_THAT(last.head, HasSubstr("Connection: close"));
}

TEST_F(HttpTest, StoppingDoesNotWaitForWorkWhoseRequestTimedOut) {
  EXPECT_EQ(Client(Start({.timeout = milliseconds(200)})).Exchange(Get("/slow")).status, 503);
  server->Stop();
  EXPECT_EQ(echo.connections, 0);
  echo.finish.set_value();
}

TEST_F(HttpTest, BulkyWorkRunsOneAtATime) {
  const uint16_t port = Start({.timeout = milliseconds(200)});
  for (int i = 0; i < 3; ++i) EXPECT_EQ(Client(port).Exchange(Get("/bulky")).status, 503);
  echo.finish.set_value();
  server.reset();
  EXPECT_LE(echo.working, 1);
}

TEST_F(HttpTest, SaysWhyItCannotListen) {
  EXPECT_THAT(HttpServer::Start({.port = Start()}, echo),
              FailsWith(absl::StatusCode::kUnavailable, "in use"));
  EXPECT_THAT(HttpServer::Start({.host = "not an address"}, echo), IsBadInput("'not an address'"));
}

}  // namespace
}  // namespace blockfit
