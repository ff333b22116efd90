#include "server/live_index.h"

#include <fmt/ranges.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <charconv>
#include <filesystem>
#include <set>
#include <span>

namespace percepta::server {
namespace {

using describe::Json;

/// Returns the folders from the deepest that all share down to those that hold files. If they are
/// too many, the deepest are left out.
std::vector<std::string> outline_of(const std::set<std::filesystem::path>& folders) {
  constexpr size_t kMostFolders = 500;
  const auto has_all = [&](const std::filesystem::path& root) {
    return std::ranges::mismatch(root, *folders.rbegin()).in1 == root.end();
  };
  std::filesystem::path root = *folders.begin();
  while (!has_all(root) && root.has_relative_path()) root = root.parent_path();
  std::set<std::pair<ptrdiff_t, std::string>> by_depth;
  for (std::filesystem::path folder : folders) {
    for (; folder != root && folder.has_relative_path(); folder = folder.parent_path())
      by_depth.emplace(std::ranges::distance(folder), folder.string());
  }
  std::vector<std::string> outline;
  for (const auto& [depth, folder] : by_depth) {
    if (outline.size() < kMostFolders) outline.push_back(folder);
  }
  std::ranges::sort(outline);
  return outline;
}

Json summary_of(const Index& index) {
  std::map<std::string, int64_t> kinds;
  std::set<std::filesystem::path> folders;
  int64_t files = 0;
  index.for_each_input([&](const percepta_source& file) {
    ++files;
    ++kinds[file.kind];
    folders.insert(std::filesystem::path(file.input).parent_path());
  });
  return {{"files", files},
          {"vectors", index.info().rows},
          {"kinds", kinds},
          {"folders", outline_of(folders)}};
}

}  // namespace

LiveIndex::LiveIndex(std::string path, Index opened, StoreLog log)
    : path_(std::move(path)), log_(std::move(log)), index_(std::move(opened)) {
  if (RAND_bytes(secret_.data(), static_cast<int>(secret_.size())) != 1)
    throw std::runtime_error(
        "the system gives no random numbers, which signing the files' ids needs");
}

Index LiveIndex::current() {
  const std::scoped_lock lock(mutex_);
  if (index_.has_changed()) index_ = Index(path_, log_);
  return index_;
}

Index LiveIndex::latest() const {
  const std::scoped_lock lock(mutex_);
  return index_;
}

Json LiveIndex::summary() {
  const std::scoped_lock lock(summarising_);
  const Index index = current();
  if (!summarised_ || summarised_->get() != index.get()) {
    summary_ = summary_of(index);
    summary_["version"] = signature_of(std::to_string(++summaries_));
    summarised_ = index;
  }
  return summary_;
}

std::string LiveIndex::signature_of(std::string_view text) const {
  constexpr size_t kKeptBytes = 16;
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  if (HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(),
           nullptr) == nullptr)
    throw std::bad_alloc();
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(kKeptBytes), ""));
}

std::string LiveIndex::id_of(const Hit& file, int64_t row) const {
  return fmt::format("{}-{}", row,
                     signature_of(fmt::format("{} {} {}", row, file.sha256, file.input)));
}

std::optional<Hit> LiveIndex::find(const Index& index, std::string_view id) const {
  int64_t row = -1;
  std::from_chars(id.data(), id.data() + id.size(), row);
  if (row < 0 || row >= index.info().rows) return std::nullopt;
  try {
    Hit file = index.at(row);
    const std::string own = id_of(file, row);
    if (own.size() == id.size() && CRYPTO_memcmp(own.data(), id.data(), id.size()) == 0)
      return file;
  } catch (const Error&) {
    return std::nullopt;  // The message would name the index to a client that may have no key.
  }
  return std::nullopt;
}

}  // namespace percepta::server
