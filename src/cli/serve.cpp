// The server's life: listening, loading, and stopping.
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "cli/console.h"
#include "server/listener.h"
#include "server/service.h"

namespace percepta::cli {
namespace {

/// Until then a signal ends the process, since nothing has been accepted.
std::atomic<bool> is_serving = false;
std::atomic<bool> is_asked_to_stop = false;

void ask_to_stop(int signal) {
  if (!is_serving) ::_exit(0);
  if (is_asked_to_stop.exchange(true)) ::_exit(128 + signal);
}

server::Served load_model(const Arguments& arguments) {
  constexpr double kUsualSeconds = 3600;
  Options options = with_console(arguments.options);
  options.quiet_inputs = true;  // An input's warnings go to its client.
  options.cache_bytes = arguments.server.cache_bytes;
  if (options.max_seconds == 0) options.max_seconds = kUsualSeconds;
  std::optional<Index> index;
  if (!arguments.index.empty()) index.emplace(arguments.index, print_log);
  const std::string source = arguments.model.empty() ? index.value().info().model : arguments.model;
  server::Served model{source, Encoder(source, options)};
  clear_progress();
  const percepta_encoder_info& info = model.encoder.info();
  if (info.pools != 0)
    model.vectors = model.encoder.with_named({{"pool", "true"}, {"normalize", "true"}});
  if (index) {
    index->check_model(model.vectors.value_or(model.encoder));
    model.index = std::make_shared<server::LiveIndex>(arguments.index, *index, print_log);
  }
  if (*info.pool_error != '\0')
    print_error(fmt::format("warning: {} (so only /v1/rows is served)", info.pool_error));
  if (*info.text_error != '\0')
    print_error(fmt::format("warning: {} (so no text is served)", info.text_error));
  for (const auto& [name, modality] : modalities()) {
    if (model.encoder.tower(modality) != nullptr)
      model.vectors.value_or(model.encoder).load(modality);
  }
  return model;
}

void announce(const std::string& status, const server::Listener& listener, bool as_json) {
  as_json ? print_json({{"status", status}, {"url", listener.url}})
          : fmt::print("{} at {}\n", status, listener.url);
  std::fflush(stdout);
}

}  // namespace

int serve(const Arguments& given) {
  if (given.model.empty() && given.index.empty())
    throw Error(PERCEPTA_ERROR_ARGUMENT,
                "give the model with -m, or an index that names it with --index");
  std::signal(SIGPIPE, SIG_IGN);
  for (const int signal : {SIGTERM, SIGINT}) std::signal(signal, ask_to_stop);
  const server::Listener listener = server::listen_on(given.server.host, given.server.port);
  if (!listener.is_loopback && given.server.api_key.empty()) {
    if (!given.index.empty()) {
      throw Error(PERCEPTA_ERROR_ARGUMENT,
                  "anyone who can reach this address could search the index; give --api-key");
    }
    print_error(
        fmt::format("warning: anyone who can reach {} may use it; give --api-key", listener.url));
  }
  server::Settings settings = given.server;
  settings.has_index = !given.index.empty();
  settings.log_error = print_error;
  server::Service service(settings);
  server::HttpServer http(listener.socket, given.server, service);
  announce("loading", listener, given.json);
  server::Served model = load_model(given);
  is_serving = true;
  service.make_ready(std::move(model));
  announce("ready", listener, given.json);
  while (!is_asked_to_stop) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  http.drain();
  return 0;
}

}  // namespace percepta::cli
