// The requests that are made of the hub.
#pragma once

#include "io/http.h"
#include "io/hub.h"
#include "io/hub_settings.h"

namespace percepta::io {

/// A commit or an entity tag becomes a file's name, so it must be nothing but a name.
bool is_digest(std::string_view text);

/// What the hub says of a file.
struct HubEntry {
  enum class State { kPresent, kAbsent, kPerhapsAbsent /**< A 404 that may be a proxy's. */ };

  State state = State::kPresent;
  std::string commit;  ///< Empty only if the file is not present.
  std::string digest;
  int64_t size = 0;
};

/// Each call fails with the real cause if the hub does not serve it.
class HubClient {
 public:
  /// A hub that is busy is waited for at most `longest_wait` seconds at a time.
  HubClient(const HubSettings& settings, const HubRequest& request, int longest_wait)
      : settings_(settings), request_(request), longest_wait_(longest_wait) {}

  HubEntry ask_about(const std::string& file, const std::string& revision) const;
  /// Completes `draft`, which may hold the file's start, and checks its digest.
  void download(const std::string& file, const HubEntry& entry, File& draft) const;
  /// Up to `count` bytes from `offset` on, which nothing checks.
  std::string read(const std::string& file, const HubEntry& entry, int64_t offset,
                   int64_t count) const;

 private:
  HttpRequest request_for(const std::string& file, const std::string& revision) const;
  Response head(HttpRequest request) const;
  void fill(const std::string& file, const HubEntry& entry, File& draft) const;
  /// Returns false, at once, if the hub asks for too long a wait.
  bool wait_after(const Response& response, int usual_seconds) const;
  [[noreturn]] void report(const std::string& file, const Response& response) const;

  const HubSettings& settings_;
  const HubRequest& request_;
  int longest_wait_;
};

}  // namespace percepta::io
