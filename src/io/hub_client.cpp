#include "io/hub_client.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"

namespace percepta::io {
namespace {

constexpr int kAttempts = 4;

bool is_busy(const Response& response) { return response.status == 429 || response.status >= 500; }

/// Such as `RateLimit: "resolvers";r=0;t=55`, or Retry-After.
std::optional<int64_t> seconds_to_wait(const Response& response) {
  const std::string limit = response.header("ratelimit");
  const size_t reset = response.status == 429 ? limit.find("t=") : std::string::npos;
  return count_in(reset != std::string::npos ? limit.substr(reset + 2)
                                             : response.header("retry-after"));
}

/// A large file's tag is its SHA-256, and a small one's is Git's name for it. A mirror's may be
/// anything else, which proves nothing.
bool matches(const File& draft, const std::string& tag) {
  constexpr size_t kSha256 = 64;
  constexpr size_t kSha1 = 40;
  if ((tag.size() != kSha256 && tag.size() != kSha1) ||
      tag.find_first_not_of("0123456789abcdef") != std::string::npos)
    return true;
  Digest digest(tag.size() == kSha1 ? Digest::Kind::kSha1 : Digest::Kind::kSha256);
  if (tag.size() == kSha1) {
    const std::string header = fmt::format("blob {}", draft.size()) + '\0';
    digest.add(std::as_bytes(std::span(header)));
  }
  digest.add(draft);
  return std::move(digest).finish() == tag;
}

}  // namespace

bool is_digest(std::string_view text) {
  return !text.empty() && text.size() <= 128 && std::ranges::all_of(text, [](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-';
  });
}

HttpRequest HubClient::request_for(const std::string& file, const std::string& revision) const {
  return {.url = fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, request_.repository,
                             escape(revision), escape_path(file)),
          .token = settings_.token,
          .timeout = settings_.download_seconds};
}

bool HubClient::wait_after(const Response& response, int usual_seconds) const {
  constexpr int kWorthTelling = 5;
  const int64_t seconds = seconds_to_wait(response).value_or(usual_seconds);
  if (seconds > longest_wait_) return false;
  if (seconds >= kWorthTelling) {
    request_.log(LogLevel::kInfo, fmt::format("{}: the hub is busy, and asks for a wait of {} s",
                                              request_.repository, seconds));
  }
  std::this_thread::sleep_for(std::chrono::seconds(seconds));
  return true;
}

Response HubClient::head(HttpRequest request) const {
  constexpr int kMostRedirects = 8;
  const std::string& endpoint = settings_.endpoint;
  const std::string origin = endpoint.substr(0, endpoint.find('/', endpoint.find("//") + 2)) + '/';
  request.timeout = settings_.question_seconds;
  for (int attempt = 1, redirects = 0;;) {
    Response response = send(request);
    // A renamed repository redirects within the hub, and a mirror may to the hub. A large file's
    // answer redirects elsewhere, but already says all that is asked here.
    const bool stays = response.redirect.starts_with(origin);
    const bool is_whole = response.headers.contains("x-linked-size");
    if (!response.redirect.empty() && !is_whole && ++redirects <= kMostRedirects &&
        (stays || !response.headers.contains("x-repo-commit"))) {
      request.url = response.redirect;
      request.token = stays ? settings_.token : "";
    } else if (!is_busy(response) || attempt == kAttempts || !wait_after(response, attempt)) {
      return response;
    } else {
      ++attempt;
    }
  }
}

HubEntry HubClient::ask_about(const std::string& file, const std::string& revision) const {
  using enum HubEntry::State;
  const Response about = head(request_for(file, revision));
  HubEntry entry{.commit = about.header("x-repo-commit")};
  if (!is_digest(entry.commit)) entry.commit.clear();
  const std::string code = about.header("x-error-code");
  if (about.status == 404 && (code == "EntryNotFound" || code.empty())) {
    entry.state = code.empty() ? kPerhapsAbsent : kAbsent;
    return entry;
  }
  if (!about.trouble.empty() || about.status >= 400) report(file, about);

  const auto either = [&](std::string_view linked, std::string_view own) {
    return about.header(about.headers.contains(linked) ? linked : own);
  };
  const std::string tag = either("x-linked-etag", "etag");
  entry.digest = trimmed(tag.starts_with("W/") ? tag.substr(2) : tag, "\"");
  const std::optional<int64_t> size = count_in(either("x-linked-size", "content-length"));
  if (entry.commit.empty() || !is_digest(entry.digest) || !size) {
    fail(Fault::kNetwork,
         "{}: the answer about {} lacks a valid commit, tag or size; sign in to the network if it "
         "asks for that, and check that HF_ENDPOINT, {}, is a model hub",
         request_.repository, file, settings_.endpoint);
  }
  entry.size = *size;
  return entry;
}

void HubClient::fill(const std::string& file, const HubEntry& entry, File& draft) const {
  if (draft.size() > entry.size) draft.truncate();
  int64_t furthest = draft.size();
  for (int attempt = 1; draft.size() < entry.size;) {
    HttpRequest request = request_for(file, entry.commit);
    int64_t done = request.first_byte = draft.size();
    request.receive = [&](std::string_view bytes) {
      done += std::ssize(bytes);
      if (done > entry.size) {
        draft.truncate();
        fail(Fault::kNetwork,
             "{}: the hub sent more of {} than the {} bytes it announced; try again",
             request_.repository, file, entry.size);
      }
      draft.write(bytes);
      request_.observer(file, done, entry.size);
    };
    const Response response = send(request);
    if (response.ignored_range) draft.truncate();
    if (done > furthest) {
      furthest = done;
      attempt = 1;
    } else if (attempt == kAttempts || response.has_stalled ||
               (response.status >= 400 && !is_busy(response)) ||
               !wait_after(response, attempt - 1)) {
      report(file, response);
    } else {
      ++attempt;
    }
  }
}

void HubClient::download(const std::string& file, const HubEntry& entry, File& draft) const {
  // The second attempt owes nothing to what an earlier run left.
  for (int attempt = 0; attempt < 2; ++attempt) {
    fill(file, entry, draft);
    if (matches(draft, entry.digest)) return;
    draft.truncate();
  }
  fail(Fault::kNetwork,
       "{}: the download of {} had the wrong checksum twice, so it was not kept; a proxy or "
       "HF_ENDPOINT may be altering it",
       request_.repository, file);
}

std::string HubClient::read(const std::string& file, const HubEntry& entry, int64_t offset,
                            int64_t count) const {
  count = std::min(count, entry.size - offset);
  for (int64_t first = offset, attempt = 1;; ++attempt) {
    std::string bytes;
    int64_t place = first;
    HttpRequest request = request_for(file, entry.commit);
    request.first_byte = first;
    request.most_bytes = offset - first + count;
    request.receive = [&](std::string_view part) {
      bytes += part.substr(std::clamp<int64_t>(offset - place, 0, std::ssize(part)));
      place += std::ssize(part);
    };
    const Response response = send(request);
    if (std::ssize(bytes) == count) return bytes;
    if (response.ignored_range) first = 0;
    if (attempt == kAttempts || response.has_stalled ||
        (response.status >= 400 && !is_busy(response)) ||
        !wait_after(response, static_cast<int>(attempt) - 1))
      report(file, response);
  }
}

void HubClient::report(const std::string& file, const Response& response) const {
  const auto refuse = [&](const std::string& why) {
    fail(Fault::kNetwork, "{}: {}", request_.repository, why);
  };
  const std::string code = response.header("x-error-code");
  if (response.status == 401 && !settings_.token.empty()) {
    refuse(
        "the hub does not accept your token, which is wrong or has expired (status 401); renew it "
        "with `hf auth login` or in HF_TOKEN, or remove it if the repository is public");
  }
  if (response.status == 401 && settings_.withholds_token) {
    refuse(
        "there is no such file or folder, and the hub asks for a token (status 401); check the "
        "name, and unset HF_HUB_DISABLE_IMPLICIT_TOKEN if it is private or gated");
  }
  if (code == "GatedRepo")
    refuse(
        "the repository is gated; accept its terms on the hub, and set HF_TOKEN to a token of that "
        "account");
  if (code == "RevisionNotFound")
    refuse(
        fmt::format("it has no branch, tag or commit '{}'; check the revision", request_.revision));
  if (response.is_untrusted) {
    refuse(fmt::format(
        "the hub's certificate cannot be verified ({}); install the package ca-certificates, or "
        "name a file of trusted certificates in SSL_CERT_FILE",
        response.trouble));
  }
  if (response.status == 407) refuse("the proxy asks for a password; put it into https_proxy");
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    refuse(fmt::format(
        "there is no such file or folder, and the hub does not give its {} (status {}); check the "
        "name, and set HF_TOKEN if it is private or gated",
        file, response.status));
  }
  if (response.status == 429) {
    refuse(fmt::format("the hub limits the rate of requests; try again in {} s, or set HF_TOKEN",
                       seconds_to_wait(response).value_or(60)));
  }
  fail(Fault::kNetwork, "{}: the hub cannot be reached for {} ({}); run again to resume",
       request_.repository, file,
       response.trouble.empty() ? fmt::format("status {}", response.status) : response.trouble);
}

}  // namespace percepta::io
