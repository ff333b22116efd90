#include "store/relocation.h"

#include <map>

#include "base/digest.h"
#include "base/error.h"

namespace percepta::store {
namespace {

bool has_content_of(const std::string& path, const Stamp& stamp, const StoredRows& rows) try {
  if (rows.sha256.empty()) return stamp.size() == rows.stamp.size();
  return stamp.size() == rows.stamp.size() && sha256_of(Content::of_file(path)) == rows.sha256;
} catch (const Failure&) {
  return false;
}

/// Another library may have the same names, so most of the files that are there must be the same.
bool has_come_along(const std::vector<Entry*>& entries, const std::string& from,
                    const std::string& to) {
  constexpr size_t kSamples = 16;
  int balance = 0;
  for (size_t i = 0; i < entries.size(); i += entries.size() / kSamples + 1) {
    const std::string path = path_beside(entries[i]->input, from, to);
    const Stamp stamp = Stamp::of(path);
    if (stamp.is_file() && entries[i]->rows)
      balance += has_content_of(path, stamp, *entries[i]->rows) ? 1 : -1;
  }
  return balance > 0;
}

}  // namespace

std::string location_of(const fs::path& job_or_array) {
  return std::string(parent_of(absolute_path(job_or_array.string())));
}

std::string path_beside(const std::string& input, const std::string& from, const std::string& to) {
  if (from.empty() || from == to || !fs::path(input).is_absolute()) return input;
  return absolute_path((to / fs::path(input).lexically_relative(from)).string());
}

std::string locate_input(const std::string& input, std::string_view size, const std::string& from,
                         const std::string& to) {
  std::string beside = path_beside(input, from, to);
  if (beside == input) return beside;
  const Stamp stamp = Stamp::of(beside);
  return stamp.is_file() && stamp.size() == size ? beside : input;
}

void relocate(Manifest& manifest, JobSettings& settings, const std::string& location) {
  const std::string from = std::exchange(settings.location, location);
  if (from.empty() || from == location) return;
  // An entry goes with the outermost root above it or, if it has none, with its own folder.
  std::map<std::string, std::vector<Entry*>> groups;
  for (Entry& entry : manifest.entries()) {
    std::string_view group = parent_of(entry.input);
    for (std::string_view above = group; !above.empty(); above = parent_of(above)) {
      if (settings.roots.contains(std::string(above))) group = above;
    }
    groups[std::string(group)].push_back(&entry);
  }
  for (const auto& [folder, entries] : groups) {
    if (path_beside(folder, from, location) == folder || !has_come_along(entries, from, location))
      continue;
    for (Entry* entry : entries) {
      std::string path = path_beside(entry->input, from, location);
      if (manifest.find(path) == nullptr) manifest.rename(*entry, std::move(path));
    }
    // The old roots are forgotten at the end of the run, unless they still have entries.
    std::vector<std::string> moved;
    for (auto root = settings.roots.lower_bound(folder);
         root != settings.roots.end() && root->starts_with(folder); ++root) {
      if (lies_in(*root, folder)) moved.push_back(path_beside(*root, from, location));
    }
    settings.roots.insert(moved.begin(), moved.end());
  }
}

}  // namespace percepta::store
