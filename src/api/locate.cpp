#include "api/locate.h"

#include <algorithm>
#include <regex>

#include "api/options.h"
#include "base/error.h"
#include "families/immich.h"
#include "families/importers.h"

namespace percepta::api {
namespace {

namespace fs = std::filesystem;

struct HubName {
  std::string repository;
  std::string revision = "main";
  std::string file;  ///< Empty for a checkpoint.
};

bool is_word(std::string_view text) {
  return !text.empty() && text.front() != '.' && std::ranges::all_of(text, [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '_' || c == '.';
  });
}

bool leaves_its_folder(const fs::path& path) {
  return path.is_absolute() || std::count(path.begin(), path.end(), "..") > 0;
}

/// Turns the names that OpenCLIP and timm take, and the addresses of the hub's pages, into
/// owner/name@revision:file. Any other name stays as it is.
std::string in_short_form(const std::string& name) {
  constexpr size_t kLongestAddress = 1024;  // The matcher recurses at each character.
  if (name.starts_with("hf-hub:") || name.starts_with("hf_hub:"))
    return name.substr(name.find(':') + 1);
  if (!name.starts_with("http://") && !name.starts_with("https://")) return name;
  const std::regex address(
      R"(https?://(?:www\.)?(?:huggingface|hf)\.co/([^/?#]+/[^/?#]+))"
      R"((?:/tree/([^/?#]+)|/(?:blob|resolve)/([^/?#]+)/([^?#]+))?/?(?:[?#].*)?)");
  std::smatch parts;
  if (name.size() > kLongestAddress || !std::regex_match(name, parts, address)) {
    fail(Fault::kModel,
         "{}: this is not the address of a model or a file on the Hugging Face hub; download it, "
         "and give "
         "its path",
         name);
  }
  const std::string revision = parts.str(2) + parts.str(3);
  const std::string file = parts.str(4);
  // Any file of a checkpoint stands for the whole.
  return parts.str(1) + (revision.empty() ? "" : '@' + revision) +
         (file.ends_with(".gguf") ? ':' + file : "");
}

std::optional<HubName> hub_name_of(const std::string& given) {
  const std::string name = in_short_form(given);
  const size_t colon = name.find(':');
  const size_t at = name.substr(0, colon).find('@');
  HubName parts{name.substr(0, std::min(at, colon))};
  if (at != std::string::npos) parts.revision = name.substr(0, colon).substr(at + 1);
  if (colon != std::string::npos) parts.file = name.substr(colon + 1);
  const size_t slash = parts.repository.find('/');
  std::error_code ignored;
  if (slash == std::string::npos || !is_word(name.substr(0, slash)) ||
      !is_word(parts.repository.substr(slash + 1)) ||
      (parts.file.empty() && name.ends_with(".gguf")) ||
      fs::exists(fs::symlink_status(given, ignored))) {
    return std::nullopt;
  }
  if (leaves_its_folder(parts.file))
    fail(Fault::kModel, "{}: the file after the colon must lie inside the repository", name);
  if (parts.revision.empty() || leaves_its_folder(parts.revision))
    fail(Fault::kModel, "{}: a branch, a tag or a commit must follow the @", name);
  return parts;
}

void open_model(const std::string& name, const percepta_options& options, bool is_offline,
                const Log& log, const std::function<void(const formats::Model&)>& use) {
  const formats::MetadataLimit limit = metadata_limit_of(options);
  io::HubRequest request{.revision = "main",
                         .headers_only = options.headers_only != 0,
                         .observer = observer_of(options),
                         .log = log,
                         .is_offline = is_offline};
  if (constexpr std::string_view kImmich = "immich:"; name.starts_with(kImmich)) {
    const families::ImmichModel& model = families::immich_model(name.substr(kImmich.size()));
    request.repository = model.repository;
    // The weights must not change under the vectors that Immich has stored.
    request.prefers_cache = true;
    return io::with_repository(request, [&](const io::HubFiles& files) {
      use(families::open_immich_model(name, model, files, limit));
    });
  }

  const std::optional<HubName> hub_name = hub_name_of(name);
  const auto use_in_any_layout = [&](const formats::Model& model) {
    use(families::import_model(model));
  };
  if (!hub_name) return use_in_any_layout(formats::Model::open(name, limit));

  request.repository = hub_name->repository;
  request.revision = hub_name->revision;
  io::with_repository(request, [&](const io::HubFiles& files) {
    if (hub_name->file.empty())
      return use_in_any_layout(formats::Model::open_checkpoint(name, files, limit));
    const std::shared_ptr<const File> file = files(hub_name->file);
    if (!file) fail(Fault::kModel, "{}: the repository has no such file; check its name", name);
    const auto beside = [&](const std::string& part) {
      return files(fs::path(hub_name->file).replace_filename(part).generic_string());
    };
    use_in_any_layout(formats::Model::open_gguf(file->path().string(), file, beside, limit));
  });
}

}  // namespace

void with_model(const std::string& name, const percepta_options& options, const Log& log,
                const std::function<void(const formats::Model&)>& use) {
  open_model(name, options, false, log, use);
}

void with_local_model(const std::string& name,
                      const std::function<void(const formats::Model&)>& use) {
  open_model(name, {}, true, log_of(nullptr, nullptr), use);
}

}  // namespace percepta::api
