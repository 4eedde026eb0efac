#include "tests/planner/source/loopback_server.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"

namespace blockfit {

LoopbackServer::LoopbackServer(Handler handler)
    : handler_(std::move(handler)), listener_(socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  EXPECT_TRUE(bind(listener_, generic, size) == 0 && listen(listener_, 16) == 0 &&
              getsockname(listener_, generic, &size) == 0);
  url_ = absl::StrCat("http://127.0.0.1:", ntohs(address.sin_port));
  thread_ = std::thread([this] {
    for (int connection = 0; (connection = accept(listener_, nullptr, nullptr)) >= 0;
         close(connection)) {
      Serve(connection);
    }
  });
}

LoopbackServer::~LoopbackServer() {
  shutdown(listener_, SHUT_RDWR);
  thread_.join();
  close(listener_);
}

std::vector<LoopbackServer::Request> LoopbackServer::requests() const {
  const std::scoped_lock lock(mutex_);
  return requests_;
}

void LoopbackServer::Serve(int connection) {
  Request request;
  char letter = 0;
  while (!request.head.ends_with("\r\n\r\n")) {
    if (read(connection, &letter, 1) != 1) return;
    request.head += letter;
  }
  request.target = std::vector<std::string>(absl::StrSplit(request.head, ' ')).at(1);
  {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
  }
  const Response response = handler_(request);
  if (response.status == 0) {
    EXPECT_LE(read(connection, &letter, 1), 0);
    return;
  }
  const std::string bytes =
      absl::StrCat("HTTP/1.1 ", response.status,
                   " X\r\nConnection: close\r\nContent-Length: ", response.body.size(), "\r\n",
                   response.headers, "\r\n", response.body);
  send(connection, bytes.data(), bytes.size(), MSG_NOSIGNAL);  // The client may hang up early.
}

}  // namespace blockfit
