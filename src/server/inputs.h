// Takes a request's JSON and its items into the server. Each step is counted before it is taken.
#pragma once

#include "server/batch.h"
#include "server/item.h"
#include "server/json_body.h"

namespace percepta::server {

Json parse_counted(const Request& request, const Batch& batch);

/// Adds items to a batch, for one encoder.
class Inputs {
 public:
  Inputs(const Encoder& encoder, Batch& batch) : encoder_(encoder), batch_(batch) {}

  const percepta_plan_info& add(const Item& item);
  /// Refuses all but a text or a single picture.
  const percepta_plan_info& add_text_or_picture(const Item& item);

 private:
  const Encoder& encoder_;
  Batch& batch_;
};

}  // namespace percepta::server
