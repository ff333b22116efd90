// The server's life: listening, loading, and stopping.
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "cli/console.h"
#include "server/immich/immich.h"
#include "server/listener.h"
#include "server/service.h"

namespace percepta::cli {
namespace {

constexpr int kUsualPort = 8080;
constexpr int kImmichPort = 3003;

/// Until then a signal ends the process, since nothing has been accepted.
std::atomic<bool> is_serving = false;
std::atomic<bool> is_asked_to_stop = false;

void ask_to_stop(int signal) {
  if (!is_serving) ::_exit(0);
  if (is_asked_to_stop.exchange(true)) ::_exit(128 + signal);
}

Options options_for_serving(const Arguments& arguments) {
  constexpr double kUsualSeconds = 3600;
  constexpr double kUsualReadSeconds = 30;
  constexpr int64_t kUsualCacheBytes = int64_t{256} << 20;
  Options options = with_console(arguments.options);
  options.quiet_inputs = true;  // An input's warnings go to its client.
  // Immich sends each picture once, and keeps the vectors of its queries itself.
  options.cache_bytes =
      arguments.server.cache_bytes.value_or(arguments.server.is_for_immich ? 0 : kUsualCacheBytes);
  if (options.max_seconds == 0) options.max_seconds = kUsualSeconds;
  if (options.max_read_seconds == 0) options.max_read_seconds = kUsualReadSeconds;
  return options;
}

server::Served load_model(const Arguments& arguments) {
  std::shared_ptr<server::LiveIndex> index;
  if (!arguments.index.empty()) {
    index = std::make_shared<server::LiveIndex>(arguments.index, Index(arguments.index, print_log),
                                                print_log);
  }
  server::Served model =
      server::Served::load(arguments.model.empty() ? index->latest().info().model : arguments.model,
                           options_for_serving(arguments), index);
  clear_progress();
  const percepta_encoder_info& info = model.encoder.info();
  if (*info.pool_error != '\0')
    print_error(fmt::format("warning: {} (so only /v1/rows is served)", info.pool_error));
  if (*info.text_error != '\0')
    print_error(fmt::format("warning: {} (so no text is served)", info.text_error));
  return model;
}

/// A log that cannot be written does not stop the server.
void log_line(std::string_view line) try {
  print_error(line);
} catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
}

void announce(const std::string& status, const server::Listener& listener, bool as_json) {
  as_json ? print_json({{"status", status}, {"url", listener.url}})
          : fmt::print("{} at {}\n", status, listener.url);
  std::fflush(stdout);
}

}  // namespace

int serve(const Arguments& given) {
  server::Settings settings = given.server;
  settings.has_index = !given.index.empty();
  settings.log = log_line;
  if (given.model.empty() && !settings.has_index && !settings.is_for_immich) {
    throw Error(PERCEPTA_ERROR_ARGUMENT,
                "name a model with -m, or an index with --index, or pass --immich");
  }
  const percepta_isolation isolation{.struct_size = sizeof isolation,
                                     .max_seconds = options_for_serving(given).max_read_seconds,
                                     .max_bytes = settings.max_memory_bytes};
  check(percepta_isolate(&isolation));
  std::signal(SIGPIPE, SIG_IGN);
  for (const int signal : {SIGTERM, SIGINT}) std::signal(signal, ask_to_stop);
  const server::Listener listener = server::listen_on(
      settings.host, settings.port.value_or(settings.is_for_immich ? kImmichPort : kUsualPort));
  server::Resources resources{server::Admission(settings)};
  std::optional<server::ImmichService> immich;
  std::optional<server::Service> service;
  server::Router router(
      settings, server::Access(settings, listener.is_loopback), resources,
      settings.is_for_immich
          ? immich.emplace(settings, options_for_serving(given), resources).routes()
          : service.emplace(settings, resources).routes());
  server::HttpServer http(listener.socket, settings, router);
  announce("loading", listener, given.json);
  std::optional<server::Served> model;
  if (service) model = load_model(given);
  is_serving = true;
  if (model) service.value().make_ready(*std::move(model));
  announce("ready", listener, given.json);
  while (!is_asked_to_stop) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  // The server keeps no state, so it need not wait for a stalled decoder, download or reader.
  if (!http.drain(settings.shutdown_timeout) || immich) ::_exit(0);
  return 0;
}

}  // namespace percepta::cli
