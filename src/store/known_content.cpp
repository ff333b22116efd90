#include "store/known_content.h"

#include <algorithm>

namespace percepta::store {
namespace {

std::string with_name(std::string_view key, std::string_view path) {
  return std::string(key).append("/").append(file_name_of(path));
}

bool is_available(const Entry* entry) {
  return entry != nullptr && !entry->is_named && entry->rows && entry->rows->stamp.is_file();
}

/// The items of a sorted list whose paths lie below the folder.
std::span<const Entry* const> range_below(const std::vector<const Entry*>& sorted,
                                          std::string folder) {
  if (!folder.ends_with('/')) folder += '/';
  const auto begin = std::ranges::lower_bound(sorted, folder, {}, &Entry::input);
  ++folder.back();
  return {begin, std::ranges::lower_bound(sorted, folder, {}, &Entry::input)};
}

}  // namespace

KnownContent::KnownContent(Manifest& manifest, const std::set<std::string>& folders)
    : manifest_(manifest) {
  for (Entry& entry : manifest.entries()) {
    add(entry);
    if (!is_available(&entry)) continue;
    const StoredRows& rows = entry.rows.value();
    if (!is_gone(entry.input)) {
      if (!rows.stamp.inode.empty()) unnamed_[rows.sha256 + rows.stamp.inode].push_back(&entry);
      continue;
    }
    const std::string& key = rows.sha256.empty() ? rows.stamp.size_and_time : rows.sha256;
    unnamed_[with_name(key, entry.input)].push_back(&entry);
    unnamed_[key].push_back(&entry);
  }
  find_originals(folders);
}

/// A folder is a copy of another if it has most of that one's files, under the same names.
void KnownContent::find_originals(const std::set<std::string>& folders) {
  constexpr size_t kSamples = 16;
  constexpr size_t kMostNamesakes = 8;
  std::vector<const Entry*> earlier;
  std::vector<const Entry*> added;
  for (const Entry& entry : manifest_.entries()) {
    if (entry.rows || entry.is_named) (entry.rows ? earlier : added).push_back(&entry);
  }
  std::unordered_map<std::string_view, std::vector<const Entry*>> by_name;
  for (const Entry* entry : earlier) {
    if (is_available(entry)) by_name[file_name_of(entry->input)].push_back(entry);
  }
  if (by_name.empty()) return;
  for (auto* entries : {&earlier, &added}) std::ranges::sort(*entries, {}, &Entry::input);

  for (const std::string& folder : folders) {
    const std::span<const Entry* const> files = range_below(added, folder);
    std::set<std::string> candidates;
    for (size_t i = 0; i < files.size(); i += files.size() / kSamples + 1) {
      const std::string_view rest = std::string_view(files[i]->input).substr(folder.size());
      size_t found = 0;
      for (const Entry* namesake : by_name[file_name_of(rest)]) {
        if (!namesake->input.ends_with(rest)) continue;
        candidates.insert(namesake->input.substr(0, namesake->input.size() - rest.size()));
        if (++found == kMostNamesakes) break;
      }
    }
    int64_t most = 0;
    for (const std::string& original : candidates) {
      const int64_t alike = std::ranges::count_if(files, [&](const Entry* file) {
        const Entry* twin = manifest_.find(original + file->input.substr(folder.size()));
        return is_available(twin) && twin->rows->stamp.size() == Stamp::of(file->input).size();
      });
      if (alike <= most || 2 * alike <= std::ssize(range_below(earlier, original))) continue;
      most = alike;
      originals_[folder] = original;
    }
  }
}

Entry* KnownContent::take(const std::string& key, bool must_be_unique) {
  const auto found = unnamed_.find(key);
  if (found == unnamed_.end()) return nullptr;
  std::vector<Entry*>& alike = found->second;
  if (must_be_unique && alike.size() > 1) return nullptr;
  while (!alike.empty() && !is_available(alike.back())) alike.pop_back();
  return alike.empty() ? nullptr : alike.back();
}

Entry* KnownContent::find_former_entry(const std::string& input, const Stamp& stamp,
                                       const std::string& sha256) {
  for (std::string_view folder = parent_of(input); !folder.empty(); folder = parent_of(folder)) {
    const auto original = originals_.find(folder);
    if (original == originals_.end()) continue;
    Entry* const twin = manifest_.find(original->second + input.substr(folder.size()));
    if (is_available(twin) && twin->rows->is_made_from(stamp, sha256)) return twin;
  }
  for (const std::string& key : {with_name(sha256, input), sha256, sha256 + stamp.inode}) {
    if (Entry* const entry = take(key, false)) return entry;
  }
  // Rows that have no digest are matched by the size and the time, which must leave no doubt. A
  // time in whole seconds may be many files', and then the name must be the same too.
  const bool is_precise = !stamp.size_and_time.ends_with("000000");
  return take(is_precise ? stamp.size_and_time : with_name(stamp.size_and_time, input), true);
}

const StoredRows* KnownContent::find_rows(const std::string& sha256) const {
  const auto found = by_digest_.find(sha256);
  if (found == by_digest_.end()) return nullptr;
  const std::optional<StoredRows>& rows = found->second->rows;
  return rows && rows->sha256 == sha256 && rows->is_usable() ? &*rows : nullptr;
}

void KnownContent::add(const Entry& entry) {
  if (entry.rows && entry.rows->is_usable() && !entry.rows->sha256.empty())
    by_digest_[entry.rows->sha256] = &entry;
}

}  // namespace percepta::store
