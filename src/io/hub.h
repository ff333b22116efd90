// Models from the Hugging Face hub, through the cache that its Python client uses.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/file.h"
#include "base/log.h"

namespace percepta::io {

/// Is told how a download stands. It may throw to end it.
using DownloadObserver = std::function<void(const std::string& file, int64_t done, int64_t total)>;

struct HubRequest {
  std::string repository;  ///< "owner/name".
  std::string revision;    ///< A branch, a tag or a commit.
  /// Weights that are not in the cache are read where they are, and only while they are being used.
  bool headers_only = false;
  DownloadObserver observer;
  Log log;
  bool is_offline = false;  ///< Only the cache is searched, whatever the environment says.
  /// The hub is asked only if the cache has no copy that `use` accepts, so a copy is never updated.
  bool prefers_cache = false;
};

/// Opens a file of the repository, fetching it if need be. Null if there is no such file.
using HubFiles = std::function<std::shared_ptr<const File>(const std::string& name)>;

/// Gives `use` the files of one commit. The cache takes that for the revision only once `use` has
/// succeeded. If the hub fails, `use` is called again with the commit that the cache had.
void with_repository(const HubRequest& request, const std::function<void(const HubFiles&)>& use);

}  // namespace percepta::io
