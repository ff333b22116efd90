#include "io/hub.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "io/http.h"

namespace percepta::io {
namespace {

namespace fs = std::filesystem;

constexpr int kAttempts = 4;

std::string variable(const char* name, const std::string& fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

std::string trimmed(std::string_view text, std::string_view junk = " \t\r\n") {
  const size_t first = text.find_first_not_of(junk);
  return first == std::string_view::npos
             ? ""
             : std::string(text.substr(first, text.find_last_not_of(junk) + 1 - first));
}

fs::path hub_home() {
  return variable("HF_HOME",
                  variable("XDG_CACHE_HOME", variable("HOME", ".") + "/.cache") + "/huggingface");
}

std::string read_token() {
  const fs::path saved = hub_home() / "token";
  std::error_code ignored;
  return trimmed(variable("HF_TOKEN", fs::is_regular_file(saved, ignored) ? read_file(saved) : ""));
}

bool is_switched_on(const std::string& value) {
  constexpr std::array kYes{"1", "ON", "On", "on", "YES", "Yes", "yes", "TRUE", "True", "true"};
  return std::ranges::find(kYes, value) != kYes.end();
}

/// A commit or an entity tag becomes a file's name, so it must be nothing but a name.
bool is_digest(std::string_view text) {
  return !text.empty() && text.size() <= 128 && std::ranges::all_of(text, [](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-';
  });
}

std::optional<int64_t> count_in(const std::string& text) {
  int64_t count = 0;
  const bool read =
      std::from_chars(text.data(), text.data() + text.size(), count).ec == std::errc();
  return read && count >= 0 ? std::optional(count) : std::nullopt;
}

bool is_busy(const Response& response) { return response.status == 429 || response.status >= 500; }

void wait_after(const Response& response, int attempt) {
  constexpr int64_t kLongestWait = 30;
  const int64_t seconds = count_in(response.header("retry-after")).value_or(attempt);
  std::this_thread::sleep_for(std::chrono::seconds(std::min(seconds, kLongestWait)));
}

void write_with_folders(const fs::path& path, std::string_view bytes) {
  fs::create_directories(path.parent_path());
  write_file(path, {bytes});
}

}  // namespace

HubRepository::HubRepository(std::string name, DownloadObserver observer, Log log)
    : name_(std::move(name)),
      observer_(std::move(observer)),
      log_(std::move(log)),
      endpoint_(trimmed(variable("HF_ENDPOINT", "https://huggingface.co"), "/ ")),
      token_(read_token()),
      folder_(fs::path(variable("HF_HUB_CACHE", hub_home() / "hub")) /
              ("models--" + std::string(name_).replace(name_.find('/'), 1, "--"))) {
  if (is_switched_on(variable("HF_HUB_OFFLINE"))) {
    offline_reason_ = "HF_HUB_OFFLINE is set";
    fall_back_to_cache();
  }
}

void HubRepository::fall_back_to_cache() {
  const fs::path reference = folder_ / "refs/main";
  if (commit_.empty() && fs::exists(reference)) commit_ = trimmed(read_file(reference));
  if (!is_digest(commit_)) {
    fail(Fault::kNetwork,
         "{}: there is no such file or folder, it is not in the hub's cache, and {}", name_,
         offline_reason_);
  }
}

std::string HubRepository::url_of(const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", endpoint_, name_, commit_.empty() ? "main" : commit_,
                     escape_path(file));
}

Response HubRepository::ask_about(const std::string& file) const {
  constexpr int kMostRedirects = 8;
  Request request{url_of(file), token_};
  for (int attempt = 1, redirects = 0;;) {
    Response response = send(request);
    // A renamed repository redirects within the hub. A large file's answer redirects elsewhere,
    // and already says all that is asked here.
    const std::string location = response.header("location");
    if (response.status / 100 == 3 && location.starts_with('/') && !location.starts_with("//") &&
        ++redirects <= kMostRedirects) {
      request.url = endpoint_.substr(0, endpoint_.find('/', endpoint_.find("//") + 2)) + location;
    } else if (is_busy(response) && attempt < kAttempts) {
      wait_after(response, attempt++);
    } else {
      return response;
    }
  }
}

void HubRepository::adopt_commit(const Response& response) {
  const std::string commit = response.header("x-repo-commit");
  if (!commit_.empty() || !is_digest(commit)) return;
  commit_ = commit;
  const fs::path reference = folder_ / "refs/main";
  if (!fs::exists(reference) || read_file(reference) != commit)
    write_with_folders(reference, commit);
}

std::optional<fs::path> HubRepository::fetch(const std::string& file) {
  const auto cached = [&] {
    return !commit_.empty() && fs::exists(snapshot_of(file)) ? std::optional(snapshot_of(file))
                                                             : std::nullopt;
  };
  if (!offline_reason_.empty() || cached() || (!commit_.empty() && fs::exists(absence_of(file))))
    return cached();

  const Response about = ask_about(file);
  if (!about.trouble.empty() || is_busy(about)) {
    offline_reason_ =
        fmt::format("the hub cannot be reached ({})",
                    about.trouble.empty() ? fmt::format("status {}", about.status) : about.trouble);
    fall_back_to_cache();
    log_(LogLevel::kWarning,
         fmt::format("{}: {}, so the cached copy is used", name_, offline_reason_));
    return cached();
  }
  adopt_commit(about);
  if (about.status == 404 && !commit_.empty()) {
    write_with_folders(absence_of(file), "");
    return std::nullopt;
  }
  if (about.status >= 400) report(file, about);
  if (!cached()) download(file, about);
  return snapshot_of(file);
}

void HubRepository::download(const std::string& file, const Response& about) const {
  const auto either = [&](std::string_view linked, std::string_view own) {
    return about.header(about.headers.contains(linked) ? linked : own);
  };
  const std::string tag = either("x-linked-etag", "etag");
  const std::string digest = trimmed(tag.starts_with("W/") ? tag.substr(2) : tag, "\"");
  const std::optional<int64_t> size = count_in(either("x-linked-size", "content-length"));
  if (commit_.empty() || !is_digest(digest) || !size) {
    fail(Fault::kNetwork,
         "{}: the answer about {} lacks a valid commit, tag or size; check that HF_ENDPOINT, {}, "
         "is a model hub",
         name_, file, endpoint_);
  }

  const fs::path blob = folder_ / "blobs" / digest;
  const fs::path locks = folder_.parent_path() / ".locks" / folder_.filename();
  const fs::path link = snapshot_of(file);
  for (const fs::path& folder : {blob.parent_path(), locks, link.parent_path()})
    fs::create_directories(folder);
  File lock(locks / (digest + ".lock"), O_RDWR | O_CREAT);
  lock.lock();
  if (!fs::exists(blob)) download_blob(file, blob, *size);
  if (fs::exists(link)) return;
  fs::remove(link);
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link);
}

void HubRepository::download_blob(const std::string& file, const fs::path& blob,
                                  int64_t size) const {
  File draft(blob.string() + ".incomplete", O_WRONLY | O_CREAT | O_APPEND);
  if (draft.size() > size) draft.truncate();
  int64_t furthest = draft.size();
  for (int attempt = 1; draft.size() < size;) {
    int64_t done = draft.size();
    const auto receive = [&](std::string_view bytes) {
      done += std::ssize(bytes);
      if (done > size) {
        draft.truncate();
        fail(Fault::kNetwork,
             "{}: the hub sent more of {} than the {} bytes it announced; try again", name_, file,
             size);
      }
      draft.write(bytes);
      observer_(file, done, size);
    };
    const Response response = send({url_of(file), token_, receive, done});
    if (response.ignored_range) draft.truncate();
    if (done > furthest) {
      furthest = done;
      attempt = 1;
    } else if (attempt == kAttempts || (response.status >= 400 && !is_busy(response))) {
      report(file, response);
    } else {
      wait_after(response, attempt++ - 1);
    }
  }
  draft.sync();
  fs::rename(draft.path(), blob);
}

void HubRepository::report(const std::string& file, const Response& response) const {
  if (response.header("x-error-code") == "GatedRepo") {
    fail(Fault::kNetwork,
         "{}: the repository is gated; accept its terms on the hub, and set HF_TOKEN to a token of "
         "that account",
         name_);
  }
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    fail(Fault::kNetwork,
         "{}: there is no such file or folder, and the hub does not give its {} (status {}); check "
         "the name, and set HF_TOKEN if it is private or gated",
         name_, file, response.status);
  }
  fail(Fault::kNetwork, "{}: downloading {} failed ({}); run again to resume", name_, file,
       response.trouble.empty() ? fmt::format("status {}", response.status) : response.trouble);
}

}  // namespace percepta::io
