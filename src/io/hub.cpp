#include "io/hub.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "io/hub_client.h"

namespace percepta::io {
namespace {

namespace fs = std::filesystem;

bool is_commit(std::string_view revision) {
  return revision.size() == 40 &&
         revision.find_first_not_of("0123456789abcdef") == std::string::npos;
}

/// One repository's folder in the cache.
class Cache {
 public:
  Cache(const HubSettings& settings, std::string repository)
      : folder_(settings.cache / ("models--" + repository.replace(repository.find('/'), 1, "--"))),
        makes_links_(settings.makes_links) {}

  /// Empty if the cache does not know the revision.
  std::string commit_of(const std::string& revision) const {
    if (is_commit(revision)) return fs::exists(folder_ / "snapshots" / revision) ? revision : "";
    const fs::path reference = folder_ / "refs" / revision;
    const std::string commit(trimmed(fs::is_regular_file(reference) ? read_file(reference) : ""));
    return is_digest(commit) ? commit : "";
  }

  std::shared_ptr<const File> open(const std::string& commit, const std::string& file) const {
    const fs::path path = folder_ / "snapshots" / commit / file;
    return !commit.empty() && fs::exists(path)
               ? std::make_shared<const File>(File::for_seeking(path))
               : nullptr;
  }

  bool knows_absent(const std::string& commit, const std::string& file) const {
    return !commit.empty() && fs::exists(folder_ / ".no_exist" / commit / file);
  }

  void note_absent(const std::string& commit, const std::string& file) const {
    note(folder_ / ".no_exist" / commit / file, "");
  }

  void note_revision(const std::string& revision, const std::string& commit) const {
    if (!is_commit(revision) && commit_of(revision) != commit)
      note(folder_ / "refs" / revision, commit);
  }

  /// `download` is given a draft to complete, unless another process or commit has brought the
  /// file.
  void add(const std::string& file, const HubEntry& entry,
           const std::function<void(File&)>& download) const {
    const fs::path blob = folder_ / "blobs" / entry.digest;
    const fs::path locks = folder_.parent_path() / ".locks" / folder_.filename();
    const fs::path link = folder_ / "snapshots" / entry.commit / file;
    for (const fs::path& folder : {blob.parent_path(), locks, link.parent_path()}) {
      std::error_code error;
      if (fs::create_directories(folder, error); error) {
        fail(Fault::kFile,
             "{}: cannot write it: {}; set HF_HOME to a folder that can be written to",
             folder.string(), error.message());
      }
    }
    File lock(locks / (entry.digest + ".lock"), os::Access::kAppend);
    lock.lock();
    if (fs::exists(link)) return;
    const bool is_new = !fs::exists(blob);
    if (is_new) {
      File draft(blob.string() + ".incomplete", os::Access::kAppend);
      download(draft);
      draft.sync();
      fs::rename(draft.path(), blob);
    }
    fs::remove(link);
    std::error_code error;
    if (makes_links_) fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
    if (makes_links_ && !error) return;
    // Without links, as on exFAT, a snapshot holds the file itself. Others may link to an old blob.
    const fs::path moved = is_new ? blob : fs::path(blob.string() + ".copy");
    if (!is_new) fs::copy_file(blob, moved, fs::copy_options::overwrite_existing);
    fs::rename(moved, link);
  }

 private:
  /// A cache that cannot be written to still serves what it has.
  static void note(const fs::path& path, std::string_view text) try {
    std::error_code ignored;
    fs::create_directories(path.parent_path(), ignored);
    write_file(path, {text});
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch)
  }

  fs::path folder_;
  bool makes_links_;
};

/// The files of one commit, which the first answer fixes.
class Fetcher {
 public:
  Fetcher(const HubRequest& request, const Cache& cache, const HubClient& client)
      : request_(request),
        cache_(cache),
        client_(std::make_shared<const HubClient*>(&client)),
        commit_(is_commit(request.revision) ? request.revision : "") {}

  std::shared_ptr<const File> open(const std::string& file) {
    if (auto cached = cache_.open(commit_, file)) return cached;
    if (cache_.knows_absent(commit_, file)) return nullptr;
    HubEntry entry = client().ask_about(file, commit_.empty() ? request_.revision : commit_);
    if (commit_.empty()) commit_ = entry.commit;
    entry.commit = commit_;
    if (commit_.empty()) {
      // A mirror names no commit for a file that is missing, so another file may yet be found.
      if (first_missing_.empty()) first_missing_ = file;
      has_doubts_ = true;
      return nullptr;
    }
    if (entry.state == HubEntry::State::kAbsent) cache_.note_absent(commit_, file);
    has_doubts_ |= entry.state == HubEntry::State::kPerhapsAbsent;
    if (entry.state != HubEntry::State::kPresent) return nullptr;
    has_found_any_ = true;
    if (auto cached = cache_.open(commit_, file)) return cached;
    const bool is_for_planning =
        file.ends_with(".json") || file.ends_with(".model") || file.ends_with(".txt");
    if (request_.headers_only && !is_for_planning) return remote(file, entry);
    cache_.add(file, entry, [&](File& draft) { client().download(file, entry, draft); });
    return cache_.open(commit_, file);
  }

  /// Fails if the hub had none of the files that it was asked for.
  void require_repository() const {
    if (has_found_any_ || first_missing_.empty()) return;
    fail(Fault::kNetwork,
         "{}: there is no such file or folder, and the hub does not give its {} (status 404); "
         "check the name, and set HF_TOKEN if it is private or gated",
         request_.repository, first_missing_);
  }

  /// Whether a file seemed absent that may not be.
  bool has_doubts() const { return has_doubts_; }

  void finish() const {
    if (is_whole_ && !commit_.empty()) cache_.note_revision(request_.revision, commit_);
  }

 private:
  const HubClient& client() const { return **client_; }

  std::shared_ptr<const File> remote(const std::string& file, const HubEntry& entry) {
    is_whole_ = false;
    const std::string name = request_.repository + '/' + file;
    const auto reader = [=, borrowed = std::weak_ptr(client_), window = std::string(),
                         start = int64_t{0}](int64_t offset, int64_t count, void* out) mutable {
      constexpr int64_t kLeastWindow = 1 << 17;
      const auto client = borrowed.lock();
      if (!client) {
        fail(Fault::kArgument,
             "{}: only its header was fetched; open it without headers_only to use its weights",
             name);
      }
      if (offset < start || offset + count > start + std::ssize(window)) {
        // Doubling, since a GGUF's header may hold a whole vocabulary.
        window =
            (*client)->read(file, entry, offset,
                            std::max({count, kLeastWindow, std::min(offset, 64 * kLeastWindow)}));
        start = offset;
      }
      window.copy(static_cast<char*>(out), count, offset - start);
    };
    return std::make_shared<const File>(File::remote(name, entry.size, reader));
  }

  const HubRequest& request_;
  const Cache& cache_;
  std::shared_ptr<const HubClient*> client_;  ///< Remote files see when it has gone.
  std::string commit_;
  std::string first_missing_;
  bool has_found_any_ = false;
  bool is_whole_ = true;
  bool has_doubts_ = false;
};

}  // namespace

void with_repository(const HubRequest& request, const std::function<void(const HubFiles&)>& use) {
  const HubSettings settings = HubSettings::from_environment();
  const Cache cache(settings, request.repository);
  const std::string cached_commit = cache.commit_of(request.revision);
  const auto use_cache = [&] {
    use([&](const std::string& file) { return cache.open(cached_commit, file); });
  };

  if (!settings.offline_variable.empty() || request.is_offline) {
    const std::string variable =
        settings.offline_variable.empty() ? "HF_HUB_OFFLINE" : settings.offline_variable;
    if (cached_commit.empty()) {
      fail(Fault::kNetwork,
           "{}: there is no such file or folder, it is not in the hub's cache, and {} is set",
           request.repository, variable);
    }
    try {
      return use_cache();
    } catch (const Failure& failure) {
      if (failure.fault() != Fault::kModel) throw;
      fail(Fault::kNetwork, "{} (only the cache was searched, since {} is set)", failure.what(),
           variable);
    }
  }

  if (request.prefers_cache && !cached_commit.empty()) {
    try {
      return use_cache();
    } catch (const Failure& failure) {
      // The cached copy may only lack a file, which the hub can give.
      if (failure.fault() != Fault::kModel) throw;
    }
  }

  // The hub's limits on the rate last five minutes, which only someone with no copy would wait.
  const HubClient client(settings, request, cached_commit.empty() ? 300 : 3);
  Fetcher fetcher(request, cache, client);
  bool has_hub_failed = false;
  try {
    try {
      use([&](const std::string& file) {
        has_hub_failed = true;
        std::shared_ptr<const File> opened = fetcher.open(file);
        has_hub_failed = false;
        return opened;
      });
    } catch (const Failure& failure) {
      if (failure.fault() == Fault::kModel) fetcher.require_repository();
      throw;
    }
    fetcher.finish();
  } catch (const Failure& failure) {
    const Fault fault = failure.fault();
    const bool may_be_the_hubs = has_hub_failed || fault == Fault::kNetwork ||
                                 (fault == Fault::kModel && fetcher.has_doubts());
    if (!may_be_the_hubs || fault == Fault::kCancelled || cached_commit.empty()) throw;
    try {
      use_cache();
    } catch (const Failure&) {
      throw failure;  // NOLINT(cert-err09-cpp,cert-err61-cpp,misc-throw-by-value-catch-by-reference)
    }
    request.log(LogLevel::kWarning,
                fmt::format("the cached copy is used, after this failure: {}", failure.what()));
  }
}

}  // namespace percepta::io
