#pragma once

#include <map>

#include "server/admission.h"
#include "server/message.h"

namespace percepta::server {

/// Safe from several threads.
class Metrics {
 public:
  /// `route` is one of the server's own, never what a client sent.
  void add_request(const std::string& route, int status, double seconds);
  void add_input(const percepta_plan_info& plan, const percepta_ticket_info& result);

  /// Returns the figures in Prometheus's text format.
  Reply reply(bool is_ready, const Load& load) const;

 private:
  static constexpr std::array kBuckets{0.01, 0.025, 0.05, 0.1,  0.25, 0.5,
                                       1.0,  2.5,   5.0,  10.0, 30.0, 60.0};

  struct Route {
    std::map<int, int64_t> by_status;
    std::array<int64_t, kBuckets.size()> within{};
    int64_t count = 0;
    double seconds = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Route> routes_;
  std::map<std::string, int64_t> inputs_;  ///< By modality.
  int64_t cache_hits_ = 0;
  int64_t cached_pieces_ = 0;
  int64_t rows_ = 0;
  double encoder_seconds_ = 0;
};

}  // namespace percepta::server
