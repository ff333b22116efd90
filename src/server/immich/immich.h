#pragma once

#include "server/immich/entries.h"
#include "server/immich/forwarder.h"
#include "server/immich/tower_cache.h"
#include "server/router.h"

namespace percepta::server {

/// The routes of Immich's machine-learning service.
class ImmichService {
 public:
  ImmichService(const Settings& settings, const Options& options, Resources& resources);

  /// The routes refer to this service.
  std::vector<Route> routes();

 private:
  Reply predict(const Request& request);

  Resources& resources_;
  std::optional<Forwarder> forwarder_;
  TowerCache towers_;
};

}  // namespace percepta::server
