#pragma once

#include "server/access.h"
#include "server/batch.h"
#include "server/http.h"

namespace percepta::server {

struct Route {
  enum class Audience {
    kKeyHolders,
    kTrustedClients,  ///< No key is needed, but foreign web pages are refused.
    kPublic,          ///< A link on any site may lead to it.
  };

  std::string_view method;
  std::string_view path;  ///< It may end in "{id}", which stands for all the rest.
  Audience audience;
  std::function<Reply(const Request&)> answer;
  /// Refuses a request that cannot be answered now, before its body is held. It may be empty.
  std::function<void()> require_available;
};

/// Leads each request to its route if its client may have that, and logs it.
class Router final : public Handler {
 public:
  Router(const Settings& settings, Access access, Resources& resources, std::vector<Route> routes)
      : settings_(settings),
        access_(std::move(access)),
        resources_(resources),
        routes_(std::move(routes)) {}

  void screen(const Request& head) const override;
  Reply answer(Request& request) override;
  Reply explain(const Request& request, const Refusal& refusal) const override;
  Fields common_headers(const Request& head) const override { return access_.cors_headers(head); }
  void record(const Request& request, const Outcome& outcome) override;

 private:
  /// Returns null if there is none.
  const Route* route_of(const Request& request) const;

  Settings settings_;
  Access access_;
  Resources& resources_;
  std::vector<Route> routes_;
};

}  // namespace percepta::server
