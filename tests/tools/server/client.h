// A loopback client that sends exactly the bytes it is given.

#ifndef BLOCKFIT_TESTS_TOOLS_SERVER_CLIENT_H_
#define BLOCKFIT_TESTS_TOOLS_SERVER_CLIENT_H_

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "fmt/format.h"

namespace blockfit {

struct Reply {
  int status = 0;  // 0 if the server closed the connection instead.
  std::string head;
  std::string body;
};

inline std::string Post(std::string_view path, std::string_view body,
                        std::string_view headers = "") {
  return fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\n{}\r\n{}", path, body.size(),
                     headers, body);
}

inline std::string Get(std::string_view path) {
  return fmt::format("GET {} HTTP/1.1\r\n\r\n", path);
}

class Client {
 public:
  explicit Client(uint16_t port) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    connected_ = connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() { close(socket_); }

  bool connected() const { return connected_; }

  void Send(std::string_view bytes) const {
    send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  Reply Receive(bool has_body = true) {
    constexpr std::string_view kLength = "Content-Length: ";
    while (unread_.find("\r\n\r\n") == std::string::npos) {
      if (!ReadMore()) return {};
    }
    Reply reply{.head = Take(unread_.find("\r\n\r\n") + 4)};
    reply.status = std::stoi(reply.head.substr(reply.head.find(' ')));
    if (!has_body) return reply;
    const size_t length = std::stoul(reply.head.substr(reply.head.find(kLength) + kLength.size()));
    while (unread_.size() < length) {
      if (!ReadMore()) return {};
    }
    reply.body = Take(length);
    return reply;
  }

  Reply Exchange(std::string_view request) {
    Send(request);
    return Receive();
  }

 private:
  bool ReadMore() {
    std::array<char, 4096> buffer{};
    const ssize_t count = recv(socket_, buffer.data(), buffer.size(), 0);
    if (count > 0) unread_.append(buffer.data(), count);
    return count > 0;
  }

  std::string Take(size_t count) {
    std::string taken = unread_.substr(0, count);
    unread_.erase(0, count);
    return taken;
  }

  int socket_;
  bool connected_;
  std::string unread_;
};

}  // namespace blockfit

#endif  // BLOCKFIT_TESTS_TOOLS_SERVER_CLIENT_H_
