#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "base/log.h"

namespace percepta::io {

/// Is told how a download stands. It may throw to end it.
using DownloadObserver = std::function<void(const std::string& file, int64_t done, int64_t total)>;

struct Response;

/// The main branch of a repository on the Hugging Face hub, through the cache that its Python
/// client uses.
class HubRepository {
 public:
  /// `name` is "owner/name".
  HubRepository(std::string name, DownloadObserver observer, Log log);

  /// The file's path in the cache; nothing if the repository has no such file.
  std::optional<std::filesystem::path> fetch(const std::string& file);

  /// Why only the cache is used; empty if the hub is.
  const std::string& offline_reason() const { return offline_reason_; }

 private:
  std::filesystem::path snapshot_of(const std::string& file) const {
    return folder_ / "snapshots" / commit_ / file;
  }
  std::filesystem::path absence_of(const std::string& file) const {
    return folder_ / ".no_exist" / commit_ / file;
  }
  std::string url_of(const std::string& file) const;
  Response ask_about(const std::string& file) const;
  void fall_back_to_cache();
  void adopt_commit(const Response& response);
  void download(const std::string& file, const Response& about) const;
  void download_blob(const std::string& file, const std::filesystem::path& blob,
                     int64_t size) const;
  [[noreturn]] void report(const std::string& file, const Response& response) const;

  std::string name_;
  DownloadObserver observer_;
  Log log_;
  std::string endpoint_;
  std::string token_;
  std::filesystem::path folder_;
  std::string commit_;  ///< Fixed by the first answer, so that all files are of one version.
  std::string offline_reason_;
};

}  // namespace percepta::io
