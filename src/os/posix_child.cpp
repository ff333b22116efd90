// Child processes on Linux and macOS.
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>

#include "os/child.h"

// macOS declares the environment in no header.
extern "C" char** environ;  // NOLINT(readability-redundant-declaration)

namespace percepta::os {
namespace {

/// Returns 0, or the number of the error.
int spawn(pid_t& child, const char* program, const char* argument, int input) {
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
  for (const int output : {STDOUT_FILENO, STDERR_FILENO})
    ::posix_spawn_file_actions_addopen(&files, output, "/dev/null", O_WRONLY, 0);
  // A terminal or a service manager signals all of a server's processes, but the parent may want
  // to finish its requests first.
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&blocked, signal);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &blocked);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const std::array<char*, 3> words{const_cast<char*>(program), const_cast<char*>(argument)};
  const int error = ::posix_spawn(&child, program, &files, &attributes, words.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  return error;
}

/// A socket, unlike a pipe, can be written to without the risk of SIGPIPE.
class SocketChannel final : public Channel {
 public:
  explicit SocketChannel(int socket = -1) : socket_(socket) {}
  SocketChannel(const SocketChannel&) = delete;
  SocketChannel& operator=(const SocketChannel&) = delete;

  ~SocketChannel() override {
    if (child_ <= 0) return;
    ::kill(child_, SIGKILL);
    while (::waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
    }
    ::close(socket_);
  }

  bool start_child(const char* program, const char* argument) {
    std::array<int, 2> ends{};
#ifdef SOCK_CLOEXEC
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return false;
#else
    if (::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) return false;
    for (const int end : ends) ::fcntl(end, F_SETFD, FD_CLOEXEC);
#endif
    socket_ = ends[0];
    ::fcntl(socket_, F_SETFL, O_NONBLOCK);
    const int error = spawn(child_, program, argument, ends[1]);
    ::close(ends[1]);
    if (error == 0) return true;
    child_ = 0;
    ::close(socket_);
    errno = error;
    return false;
  }

  int64_t send(const void* bytes, int64_t count, std::chrono::milliseconds timeout) override {
    if (!wait_for(POLLOUT, timeout)) return 0;
    return moved(::send(socket_, bytes, std::min<int64_t>(count, INT_MAX), MSG_NOSIGNAL));
  }

  int64_t receive(void* out, int64_t count, std::chrono::milliseconds timeout) override {
    if (!wait_for(POLLIN, timeout)) return 0;
    return moved(::recv(socket_, out, std::min<int64_t>(count, INT_MAX), 0));
  }

 private:
  bool wait_for(int16_t event, std::chrono::milliseconds timeout) const {
    pollfd watched{.fd = socket_, .events = event};
    return ::poll(&watched, 1, static_cast<int>(timeout.count())) > 0;
  }

  static int64_t moved(ssize_t result) {
    if (result > 0) return result;
    return result < 0 && (errno == EINTR || errno == EAGAIN) ? 0 : -1;
  }

  int socket_;
  pid_t child_ = 0;
};

}  // namespace

std::unique_ptr<Channel> Channel::to_child(const std::filesystem::path& program,
                                           const std::string& argument) {
  auto channel = std::make_unique<SocketChannel>();
  if (!channel->start_child(program.c_str(), argument.c_str())) return nullptr;
  return channel;
}

std::unique_ptr<Channel> Channel::to_parent() {
  struct stat status{};
  if (::fstat(STDIN_FILENO, &status) != 0 || !S_ISSOCK(status.st_mode)) return nullptr;
  return std::make_unique<SocketChannel>(STDIN_FILENO);
}

}  // namespace percepta::os
