#pragma once

#include <semaphore>

#include "cli/server/message.h"
#include "cli/server/metrics.h"

namespace percepta::cli::server {

/// What all requests share.
struct Resources {
  Admission admission;
  Metrics metrics;
  /// Planning a recording decodes it, before its cost is known. So few do that at a time.
  std::counting_semaphore<> decoders{2};
};

/// An encoder's log. What it says while this thread plans for a batch goes to that batch's client.
void log_for_clients(percepta_log_level level, std::string_view message);

/// The inputs of one request, from their admission to their rows.
class Batch {
 public:
  /// The request's body counts as held until the batch goes.
  Batch(Resources& resources, const Request& request);

  /// Errors and warnings call the input `name`.
  void add_text(const std::string& name, const Encoder& encoder, std::string_view text);
  void add_file(const std::string& name, const Encoder& encoder, std::string_view bytes);

  std::vector<Plan>& plans() { return plans_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  /// In common passes with other requests' inputs. It is cancelled if the client leaves.
  std::vector<Rows> encode();

 private:
  void add(const std::string& name, const std::function<Plan()>& make_plan);

  Resources& resources_;
  const Request& request_;
  Admission::Claim claim_;
  std::vector<std::string> names_;
  std::vector<Plan> plans_;
  std::vector<std::string> warnings_;
};

}  // namespace percepta::cli::server
