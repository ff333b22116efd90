#pragma once

#include <atomic>
#include <condition_variable>
#include <future>
#include <list>
#include <thread>

#include "base/stopwatch.h"
#include "percepta/percepta.hpp"
#include "server/message.h"
#include "server/settings.h"

namespace percepta::server {

/// The towers of Immich's models. Each is loaded when it is first asked for, and freed once it has
/// been idle for a while. Safe from several threads.
class TowerCache {
 public:
  TowerCache(const Settings& settings, Options options);
  TowerCache(const TowerCache&) = delete;
  TowerCache& operator=(const TowerCache&) = delete;
  ~TowerCache();

  /// Waits for the tower, which is in use for as long as the result is held. If the client leaves,
  /// a download goes on for the next one.
  std::shared_ptr<const Encoder> use(const std::string& model, percepta_modality modality,
                                     const Request& request);

 private:
  struct Tower {
    std::string model;
    percepta_modality modality;
    int users = 0;
    Stopwatch since_use;
    std::atomic<bool> has_failed = false;  ///< The next request then tries again.
    std::shared_future<Encoder>
        encoder;  ///< It is last, so that loading ends before the rest goes.

    std::string name() const;
    /// A tower that is still being loaded is not idle.
    bool is_idle() const;
  };

  Encoder load(Tower& tower) const;
  /// Returns null if all the places are taken by towers that are in use.
  Tower* find_or_start(const std::string& model, percepta_modality modality);
  void free_idle_towers();

  Settings settings_;
  Options options_;
  std::mutex mutex_;
  std::condition_variable has_changed_;
  std::list<Tower> towers_;
  int waiting_for_room_ = 0;
  bool is_stopping_ = false;
  std::thread sweeper_{&TowerCache::free_idle_towers, this};
};

}  // namespace percepta::server
