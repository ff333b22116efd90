// An input is an HTTP request, to which its Content-Length is added. It goes over a socket to a
// server in this process, which has a model, an index and Immich's routes.
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <fstream>

#include "scratch.h"
#include "server/immich/immich.h"
#include "server/service.h"

namespace percepta::fuzz {
namespace {

const sockaddr* address() {
  static const sockaddr_un kAddress = [] {
    sockaddr_un named{.sun_family = AF_UNIX};
    (scratch() / "socket").string().copy(named.sun_path, sizeof named.sun_path - 1);
    return named;
  }();
  return reinterpret_cast<const sockaddr*>(&kAddress);
}

int listening_socket() {
  const int socket = ::socket(AF_UNIX, SOCK_STREAM, 0);
  if (::bind(socket, address(), sizeof(sockaddr_un)) != 0 || ::listen(socket, 1) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot listen");
  return socket;
}

/// Puts a fixture in the place of Immich's default model, in a cache that is all the hub there is.
void fill_hub_cache() {
  const std::string commit(40, '1');
  const fs::path cached = scratch() / "models--timm--vit_base_patch32_clip_224.openai";
  for (const char* folder : {"refs", "snapshots"}) fs::create_directories(cached / folder);
  std::ofstream(cached / "refs/main") << commit;
  fs::create_symlink(ROOT "/tests/fixtures/vectors/open-clip/model", cached / "snapshots" / commit);
  ::setenv("HF_HUB_CACHE", scratch().c_str(), 1);
  ::setenv("HF_HUB_OFFLINE", "1", 1);
  ::unsetenv("PERCEPTA_API_KEY");
}

class FuzzedServer {
 public:
  FuzzedServer() {
    const std::string model = ROOT "/tests/fixtures/text/siglip/hf";
    const std::string index = scratch() / "all.npy";
    std::signal(SIGPIPE, SIG_IGN);
    encode_files(Encoder(model, options_).with_named({{"pool", "true"}}),
                 {.inputs = {ROOT "/tests/fixtures/inputs/small.png"}, .output = index});
    service_.make_ready(server::Served::load(
        model, options_, std::make_shared<server::LiveIndex>(index, Index(index), StoreLog())));
  }

 private:
  std::vector<server::Route> routes() {
    fill_hub_cache();
    std::vector<server::Route> all = service_.routes();
    std::ranges::copy(immich_.routes(), std::back_inserter(all));
    return all;
  }

  Options options_{.threads = 1, .max_pixels = 1 << 20, .max_seconds = 10, .cache_bytes = 1 << 20};
  server::Settings settings_{.allowed_origins = {"https://example.org"},
                             .has_index = true,
                             .max_body_bytes = 1 << 20,
                             .max_flops = 1e9,
                             .log = [](std::string_view /*line*/) {}};
  server::Resources resources_{server::Admission(settings_)};
  server::Service service_{settings_, resources_};
  server::ImmichService immich_{settings_, options_, resources_};
  server::Router router_{settings_, server::Access(settings_, true), resources_, routes()};
  server::HttpServer http_{listening_socket(), settings_, router_};
};

std::string reply_to(std::string request) {
  if (const size_t end = request.find("\r\n\r\n"); end != std::string::npos) {
    request.insert(end, "\r\nConnection: close\r\nContent-Length: " +
                            std::to_string(request.size() - end - 4));
  }
  const int socket = ::socket(AF_UNIX, SOCK_STREAM, 0);
  if (::connect(socket, address(), sizeof(sockaddr_un)) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot connect");
  ::send(socket, request.data(), request.size(), 0);
  ::shutdown(socket, SHUT_WR);
  std::string reply;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = ::recv(socket, block.data(), block.size(), 0)) != 0;) {
    if (count > 0) reply.append(block.data(), count);
    if (count < 0 && errno != EINTR) break;
  }
  ::close(socket);
  return reply;
}

}  // namespace
}  // namespace percepta::fuzz

/// A 500 is a finding, unless it says that another of Immich's models is not in the cache.
int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // The server is never destroyed, since the libraries under its threads go first at exit.
  [[maybe_unused]] static const auto* const kServer = new percepta::fuzz::FuzzedServer;
  const std::string reply = percepta::fuzz::reply_to({reinterpret_cast<const char*>(data), size});
  if (reply.starts_with("HTTP/1.1 500") && reply.find("HF_HUB_OFFLINE") == std::string::npos)
    throw std::logic_error(reply);
  return 0;
}
