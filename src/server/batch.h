#pragma once

#include <algorithm>
#include <thread>

#include "server/lanes.h"
#include "server/message.h"
#include "server/metrics.h"

namespace percepta::server {

/// What all requests share.
struct Resources {
  Admission admission;
  Metrics metrics;
  /// Planning a file reads its packets and builds its graph, before its cost is known.
  Lanes planners{2};
  /// A preview decodes its file, which may be large.
  Lanes previews{std::clamp<int>(static_cast<int>(std::thread::hardware_concurrency()), 1, 8)};
};

/// The reply's status for one of the library's errors.
Status status_of(const Error& error);

/// The inputs of one request, from their admission to their rows.
class Batch {
 public:
  Batch(Resources& resources, const Request& request);

  /// Errors and warnings call the input `name`.
  void add_text(const std::string& name, const Encoder& encoder, std::string_view text);
  void add_file(const std::string& name, const Encoder& encoder, std::string_view bytes);

  std::vector<Plan>& plans() { return plans_; }
  std::vector<std::string> warnings() const;
  /// The request counts as in hand for as long as this is held.
  std::shared_ptr<Admission::Claim> claim() const { return claim_; }
  /// In common passes with other requests' inputs. It is cancelled if the client leaves.
  std::vector<Rows> encode();

 private:
  void add(const std::string& name, const std::function<Plan()>& make_plan);

  Resources& resources_;
  const Request& request_;
  std::shared_ptr<Admission::Claim> claim_;
  std::vector<std::string> names_;
  std::vector<Plan> plans_;
};

}  // namespace percepta::server
