#pragma once

#include "server/router.h"
#include "server/routes.h"

namespace percepta::server {

/// The routes for one model and its index. They answer from the start, and encode once the model
/// is there.
class Service {
 public:
  Service(const Settings& settings, Resources& resources)
      : has_index_(settings.has_index), resources_(resources) {}

  /// The routes refer to this service.
  std::vector<Route> routes();
  /// May be called only once.
  void make_ready(Served model);

 private:
  using Answer = Reply (*)(const Served&, const Request&, Resources&);

  void require_ready() const;
  void require_index() const;
  Reply answer_with_model(Answer answer, const Request& request) const;
  Json model_json() const;
  Reply find_model(const Request& request) const;

  bool has_index_;
  Resources& resources_;
  std::optional<Served> model_;
  std::time_t ready_since_ = 0;
  std::atomic<bool> is_ready_ = false;
};

}  // namespace percepta::server
