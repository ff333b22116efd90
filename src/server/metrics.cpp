#include "server/metrics.h"

#include <fmt/format.h>

namespace percepta::server {

void Metrics::add_request(const std::string& route, int status, double seconds) {
  const std::scoped_lock lock(mutex_);
  Route& figures = routes_[route];
  ++figures.by_status[status];
  for (size_t i = 0; i < kBuckets.size(); ++i) figures.within[i] += seconds <= kBuckets[i] ? 1 : 0;
  ++figures.count;
  figures.seconds += seconds;
}

void Metrics::add_input(const percepta_plan_info& plan, const percepta_ticket_info& result) {
  const std::scoped_lock lock(mutex_);
  ++inputs_[percepta_modality_name(plan.modality)];
  cache_hits_ += result.cached;
  cached_pieces_ += result.cached_pieces;
  rows_ += plan.rows;
  encoder_seconds_ += result.seconds;
}

Reply Metrics::reply(bool is_ready, const Load& load) const {
  std::string text;
  std::string metric;
  const auto begin = [&](std::string_view name, std::string_view type, std::string_view help) {
    metric = fmt::format("percepta_{}", name);
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", metric, help, type);
  };
  const auto sample = [&](std::string_view suffix, auto value) {
    text += fmt::format("{}{} {}\n", metric, suffix, value);
  };
  const auto single = [&](std::string_view name, std::string_view help, auto value) {
    begin(name, name.ends_with("_total") ? "counter" : "gauge", help);
    sample("", value);
  };
  const std::scoped_lock lock(mutex_);
  single("ready", "1 once the weights are loaded.", is_ready ? 1 : 0);
  single("queue_requests", "Requests in progress.", load.requests);
  single("queue_flops", "The planned operations of the requests in progress.", load.flops);
  single("queue_bytes", "The memory of the inputs and rows of the requests in progress.",
         load.bytes);
  single("cache_hits_total", "Inputs whose rows came from the cache.", cache_hits_);
  single("cached_pieces_total", "Pieces whose rows came from the cache.", cached_pieces_);
  single("rows_total", "Rows delivered.", rows_);
  single("encoder_seconds_total", "The time that the encoder has spent on the rows.",
         encoder_seconds_);
  begin("inputs_total", "counter", "Inputs encoded, or found in the cache.");
  for (const auto& [modality, count] : inputs_)
    sample(fmt::format(R"({{modality="{}"}})", modality), count);
  begin("requests_total", "counter", "Requests answered; 499 means that the client left.");
  for (const auto& [route, figures] : routes_) {
    for (const auto& [status, count] : figures.by_status)
      sample(fmt::format(R"({{route="{}",status="{}"}})", route, status), count);
  }
  begin("request_duration_seconds", "histogram", "The time from a request's headers to its reply.");
  for (const auto& [route, figures] : routes_) {
    for (size_t i = 0; i < kBuckets.size(); ++i)
      sample(fmt::format(R"(_bucket{{route="{}",le="{}"}})", route, kBuckets[i]),
             figures.within[i]);
    sample(fmt::format(R"(_bucket{{route="{}",le="+Inf"}})", route), figures.count);
    sample(fmt::format(R"(_sum{{route="{}"}})", route), figures.seconds);
    sample(fmt::format(R"(_count{{route="{}"}})", route), figures.count);
  }
  return {text, "text/plain; version=0.0.4"};
}

}  // namespace percepta::server
