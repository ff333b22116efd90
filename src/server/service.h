#pragma once

#include "server/http.h"
#include "server/routes.h"

namespace percepta::server {

/// Leads each request to its route. It answers from the start, and encodes once it has its model.
class Service final : public Handler {
 public:
  explicit Service(const Settings& settings)
      : settings_(settings), resources_{Admission(settings)} {}

  /// Once.
  void make_ready(Served model);

  void screen(const Request& head) const override;
  Reply answer(Request& request) override;
  Reply explain(const Request& request, const Refusal& refusal) const override;
  void record(const Request& request, Status status, double seconds) override;

 private:
  void require_key(const Request& head) const;
  Reply list_models() const;

  Settings settings_;
  Resources resources_;
  std::optional<Served> model_;
  std::time_t ready_since_ = 0;
  std::atomic<bool> is_ready_ = false;
};

}  // namespace percepta::server
