#include "api/locate.h"

#include <algorithm>

#include "api/options.h"
#include "base/error.h"

namespace percepta::api {
namespace {

namespace fs = std::filesystem;

struct HubName {
  std::string repository;
  std::string file;  ///< Empty for a checkpoint.
};

bool is_word(std::string_view text) {
  return !text.empty() && text.front() != '.' && std::ranges::all_of(text, [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '_' || c == '.';
  });
}

std::optional<HubName> hub_name_of(const std::string& name) {
  const size_t colon = name.find(':');
  HubName parts{name.substr(0, colon), colon == std::string::npos ? "" : name.substr(colon + 1)};
  const size_t slash = parts.repository.find('/');
  std::error_code ignored;
  if (slash == std::string::npos || !is_word(name.substr(0, slash)) ||
      !is_word(parts.repository.substr(slash + 1)) ||
      (parts.file.empty() && name.ends_with(".gguf")) ||
      fs::exists(fs::symlink_status(name, ignored))) {
    return std::nullopt;
  }
  const fs::path file = parts.file;
  if (file.is_absolute() || std::count(file.begin(), file.end(), "..") > 0) {
    fail(Fault::kModel, "{}: the file after the colon must lie inside the repository", name);
  }
  return parts;
}

}  // namespace

void with_model(const std::string& name, const percepta_options& options, const Log& log,
                const std::function<void(const formats::Model&)>& use) {
  const formats::MetadataLimit limit = metadata_limit_of(options);
  const std::optional<HubName> hub_name = hub_name_of(name);
  if (!hub_name) return use(formats::Model::open(name, limit));

  io::HubRepository repository(hub_name->repository, observer_of(options), log);
  try {
    if (hub_name->file.empty()) {
      return use(formats::Model::open_checkpoint(
          name, [&](const std::string& file) { return repository.fetch(file); }, limit));
    }
    const std::optional<fs::path> path = repository.fetch(hub_name->file);
    if (!path) fail(Fault::kModel, "{}: the repository has no such file; check its name", name);
    use(formats::Model::open(*path, limit));
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::kModel || repository.offline_reason().empty()) throw;
    fail(Fault::kNetwork, "{} (only the cache was searched, since {})", failure.what(),
         repository.offline_reason());
  }
}

}  // namespace percepta::api
