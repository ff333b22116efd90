#include "server/listener.h"

#include <fmt/format.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>

#include "percepta/percepta.hpp"

namespace percepta::server {
namespace {

Listener listener_of(int socket) {
  sockaddr_storage bound{};
  auto* const address = reinterpret_cast<sockaddr*>(&bound);
  socklen_t size = sizeof bound;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getsockname(socket, address, &size);
  ::getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  const std::string name = host.data();
  return {socket,
          fmt::format("http://{}:{}", bound.ss_family == AF_INET6 ? '[' + name + ']' : name,
                      port.data()),
          name.starts_with("127.") || name == "::1"};
}

}  // namespace

Listener listen_on(const std::string& host, int port) {
  const addrinfo wanted{.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found)) {
    throw Error(PERCEPTA_ERROR_ARGUMENT,
                fmt::format("{}: {}; set --host to an address of this machine", host,
                            ::gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, ::freeaddrinfo);
  int cause = 0;
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    const int socket = ::socket(address->ai_family, address->ai_socktype, address->ai_protocol);
    const int yes = 1;
    if (::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0 &&
        ::bind(socket, address->ai_addr, address->ai_addrlen) == 0 &&
        ::listen(socket, SOMAXCONN) == 0)
      return listener_of(socket);
    cause = errno;
    ::close(socket);
  }
  throw Error(PERCEPTA_ERROR_NETWORK,
              fmt::format("cannot listen on port {} of {}: {}; choose another --port or --host",
                          port, host, std::strerror(cause)));
}

}  // namespace percepta::server
