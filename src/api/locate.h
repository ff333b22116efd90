#pragma once

#include <functional>
#include <string>

#include "base/log.h"
#include "formats/model.h"
#include "percepta/percepta.h"

namespace percepta::api {

/// Opens the file, folder or hub repository of that name, and gives it to `use`, during which
/// further files are fetched as they are needed. What exists locally comes first, except that
/// a name which starts with "immich:" is always one of Immich's models.
void with_model(const std::string& name, const percepta_options& options, const Log& log,
                const std::function<void(const formats::Model&)>& use);
/// The same without the network, so that a hub's model must be in the cache.
void with_local_model(const std::string& name,
                      const std::function<void(const formats::Model&)>& use);

}  // namespace percepta::api
