#pragma once

#include <mutex>

#include "percepta/percepta.hpp"
#include "server/settings.h"

namespace percepta::server {

/// What requests in hand ask of the server.
struct Load {
  double requests = 0;
  double flops = 0;
  double preparing_flops = 0;
  double bytes = 0;
};

/// Keeps the load within the limits. Safe from several threads.
class Admission {
 public:
  /// One request's share, which is given back with it.
  class Claim {
   public:
    explicit Claim(Admission& admission) : admission_(admission) {}
    /// A share for one step of a request. It is too large if it cannot be had beside `whole`.
    explicit Claim(const Claim* whole) : admission_(whole->admission_), whole_(whole) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    /// Refuses with 413 what could never be served, and with 429 what cannot be now.
    void add(const Load& more);
    /// Only the first, for what is not held while the request waits.
    void require_possible(const Load& load) const;

   private:
    Admission& admission_;
    const Claim* whole_ = nullptr;
    Load own_;
  };

  explicit Admission(const Settings& limits)
      : limits_{static_cast<double>(limits.max_queue), limits.max_flops, limits.max_flops,
                static_cast<double>(limits.max_memory_bytes)} {}

  Load load() const;
  /// Refuses with 429 if the queue is full.
  void require_room() const;

 private:
  void require_room_for(const Load& more) const;

  Load limits_;
  mutable std::mutex mutex_;
  Load load_;
};

}  // namespace percepta::server
