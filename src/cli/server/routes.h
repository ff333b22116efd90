// The routes that encode.
#pragma once

#include "cli/server/batch.h"

namespace percepta::cli::server {

/// A model whose weights are loaded.
struct Served {
  std::string name;
  Encoder encoder;
  InputOptions options;            ///< Those with which it was opened.
  std::optional<Encoder> vectors;  ///< For pooled vectors of unit length, if it has them.
};

/// POST /v1/embeddings
Reply embed(const Served& model, const Request& request, Resources& resources);
/// POST /v1/rows
Reply encode_rows(const Served& model, const Request& request, Resources& resources);

}  // namespace percepta::cli::server
