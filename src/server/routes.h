// The routes that encode.
#pragma once

#include "describe/json.h"
#include "server/batch.h"
#include "server/live_index.h"

namespace percepta::server {

using namespace describe;  // NOLINT(google-build-using-namespace): every route writes JSON.

/// A model whose weights are loaded.
struct Served {
  std::string name;
  Encoder encoder;
  std::optional<Encoder> vectors;    ///< For pooled vectors of unit length, if it has them.
  std::shared_ptr<LiveIndex> index;  ///< Null unless the server was given one.
};

/// POST /v1/embeddings
Reply embed(const Served& model, const Request& request, Resources& resources);
/// POST /v1/search
Reply search_index(const Served& model, const Request& request, Resources& resources);
/// POST /v1/rows
Reply encode_rows(const Served& model, const Request& request, Resources& resources);

}  // namespace percepta::server
