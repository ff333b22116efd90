#include "server/peer.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <string_view>

namespace percepta::server {

std::string Peer::address() const {
  sockaddr_storage stored{};
  auto* const peer = reinterpret_cast<sockaddr*>(&stored);
  socklen_t size = sizeof stored;
  std::array<char, NI_MAXHOST> host{};
  const bool is_known =
      ::getpeername(socket_, peer, &size) == 0 &&
      ::getnameinfo(peer, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) == 0;
  return is_known ? host.data() : "-";
}

/// TCP shows a closed connection and a half-closed one alike, until something is sent: a closed one
/// is then reset. So a client whose data has ended is sent interim replies, which clients skip.
bool Peer::has_left() {
  constexpr double kSecondsBetweenProbes = 0.5;
  constexpr std::string_view kProbe = "HTTP/1.1 100 Continue\r\n\r\n";
  const std::scoped_lock lock(mutex_);
  pollfd state{.fd = socket_, .events = POLLIN};
  if (has_left_ || ::poll(&state, 1, 0) <= 0) return has_left_;
  if (char byte = 0; !silence_ && ::recv(socket_, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0)
    silence_.emplace();
  has_left_ = (state.revents & (POLLERR | POLLHUP)) != 0;
  if (!has_left_ && silence_ && silence_->seconds() > kSecondsBetweenProbes) {
    silence_.emplace();
    has_left_ = !takes_interim_replies_ ||
                ::send(socket_, kProbe.data(), kProbe.size(), MSG_DONTWAIT | MSG_NOSIGNAL) !=
                    std::ssize(kProbe);
  }
  return has_left_;
}

}  // namespace percepta::server
