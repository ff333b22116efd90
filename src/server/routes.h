// The routes that need the model or the index.
#pragma once

#include "server/batch.h"
#include "server/json_body.h"
#include "server/live_index.h"

namespace percepta::server {

/// A model whose weights are loaded.
struct Served {
  /// Reads the weights. `index` may be null.
  static Served load(const std::string& source, const Options& options,
                     std::shared_ptr<LiveIndex> index);

  std::string source;  ///< The model's path, or its name on the hub.
  std::string name;    ///< What clients call it, which has no folder of this machine.
  Encoder encoder;
  std::optional<Encoder> vectors;    ///< For pooled vectors of unit length, if it has them.
  std::shared_ptr<LiveIndex> index;  ///< Null unless the server was given one.
};

/// POST /v1/embeddings
Reply embed(const Served& model, const Request& request, Resources& resources);
/// POST /v1/rows
Reply encode_rows(const Served& model, const Request& request, Resources& resources);

// These routes need the index.

/// POST /v1/search
Reply search_index(const Served& model, const Request& request, Resources& resources);
/// GET /v1/index
Reply describe_index(const Served& model, const Request& request, Resources& resources);
/// GET /v1/duplicates
Reply list_duplicates(const Served& model, const Request& request, Resources& resources);
/// GET /files/thumbnail
Reply send_thumbnail(const Served& model, const Request& request, Resources& resources);
/// GET /files/preview
Reply send_preview(const Served& model, const Request& request, Resources& resources);
/// GET /files/original
Reply send_original(const Served& model, const Request& request, Resources& resources);

}  // namespace percepta::server
