// An HTTP server on 127.0.0.1 that answers one request at a time and remembers them all.

#ifndef BLOCKFIT_TESTS_PLANNER_SOURCE_LOOPBACK_SERVER_H_
#define BLOCKFIT_TESTS_PLANNER_SOURCE_LOOPBACK_SERVER_H_

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace blockfit {

class LoopbackServer {
 public:
  struct Request {
    std::string target;  // "/owner/name/resolve/main/config.json"
    std::string head;    // The request line and the headers.
  };
  struct Response {
    int status = 200;     // 0 sends nothing, and waits for the client to give up.
    std::string headers;  // Each ends in CRLF.
    std::string body;
  };
  using Handler = std::function<Response(const Request&)>;

  explicit LoopbackServer(Handler handler);
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer();

  const std::string& url() const { return url_; }
  std::vector<Request> requests() const;

 private:
  void Serve(int connection);

  Handler handler_;
  int listener_;
  std::string url_;
  mutable std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread thread_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_TESTS_PLANNER_SOURCE_LOOPBACK_SERVER_H_
