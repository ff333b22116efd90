#include "store/pruning.h"

#include <algorithm>
#include <map>
#include <unordered_set>

namespace percepta::store {
namespace {

/// Tells a file that was deleted from one on a disk that is not there.
class Surroundings {
 public:
  explicit Surroundings(const std::set<std::string>& roots) : roots_(roots) {}

  /// Notes the folders above a file that exists.
  void add_present(std::string_view input) {
    for (std::string_view folder = parent_of(input);
         !folder.empty() && with_files_.emplace(folder).second; folder = parent_of(folder)) {
    }
  }

  /// Whether no input exists any more in the innermost of `folders` above this one.
  bool lies_in_absent(const std::string& input, const std::set<std::string>& folders) const {
    const std::string folder = innermost_above(input, folders);
    return !folder.empty() && !with_files_.contains(folder);
  }

  bool was_deleted(const std::string& input) {
    if (lies_in_absent(input, roots_)) return false;
    const std::string parent(parent_of(input));
    const auto [known, is_new] = verdicts_.try_emplace(parent);
    if (is_new) known->second = is_deletion_in(parent, !innermost_above(input, roots_).empty());
    return known->second;
  }

 private:
  static std::string innermost_above(std::string_view input, const std::set<std::string>& folders) {
    std::string_view folder = parent_of(input);
    while (!folder.empty() && !folders.contains(std::string(folder))) folder = parent_of(folder);
    return std::string(folder);
  }

  /// A disk that is not mounted leaves an empty folder or a dangling link. A missing folder is
  /// known to be deleted only within a root that is there.
  static bool is_deletion_in(std::string_view folder, bool has_root) {
    std::error_code error;
    for (; !folder.empty() && is_gone(std::string(folder)); folder = parent_of(folder)) {
      if (!has_root || fs::is_symlink(folder, error)) return false;
    }
    return !fs::is_empty(folder, error) && !error;
  }

  const std::set<std::string>& roots_;
  std::unordered_set<std::string> with_files_;
  std::map<std::string, bool> verdicts_;  ///< By the input's folder.
};

void delete_rows(Job& job, const std::vector<Entry*>& entries) {
  Manifest& manifest = job.manifest();
  manifest.save();  // No reader may find a current line whose rows are deleted.
  std::vector<StoredRows> deleted;
  for (Entry* entry : entries) {
    deleted.push_back(std::exchange(entry->rows, std::nullopt).value());
    if (entry->failed_content.empty() || is_gone(entry->input)) entry->error.clear();
    manifest.mark_changed();
  }
  std::unordered_set<std::string_view> in_use;
  for (const Entry& entry : manifest.entries()) {
    if (entry.rows) in_use.insert(entry.rows->output);
  }
  for (const StoredRows& rows : deleted) {
    if (!in_use.contains(rows.output)) job.files().remove(rows);
  }
}

/// Forgets the roots that no entry lies in.
void forget_empty_roots(Job& job) {
  std::unordered_set<std::string_view> folders;
  for (const Entry& entry : job.manifest().entries()) {
    for (std::string_view folder = parent_of(entry.input);
         entry.rows && !folder.empty() && folders.insert(folder).second;
         folder = parent_of(folder)) {
    }
  }
  std::erase_if(job.settings().roots,
                [&](const std::string& root) { return !folders.contains(root); });
}

}  // namespace

StaleCounts review_gone_inputs(Job& job, const std::set<std::string>& given, bool prunes) {
  Manifest& manifest = job.manifest();
  std::set<std::string> roots = job.settings().roots;
  roots.insert(given.begin(), given.end());
  Surroundings surroundings(roots);
  std::vector<Entry*> gone;
  std::vector<Entry*> obsolete;
  for (Entry& entry : manifest.entries()) {
    if (!entry.rows || !entry.rows->stamp.is_file()) continue;
    const bool exists = !is_gone(entry.input);
    if (exists) surroundings.add_present(entry.input);
    if (entry.has_obsolete_rows) {
      obsolete.push_back(&entry);
    } else if (!exists) {
      gone.push_back(&entry);
    }
  }
  StaleCounts counts;
  for (Entry* entry : gone) {
    const bool was_deleted = surroundings.was_deleted(entry->input);
    if (was_deleted) obsolete.push_back(entry);
    counts.absent += was_deleted ? 0 : 1;
    if (!entry->is_named && !surroundings.lies_in_absent(entry->input, given))
      manifest.set_error(*entry, "the file is missing");
  }
  counts.stale = std::ssize(obsolete);
  if (prunes) delete_rows(job, obsolete);
  forget_empty_roots(job);
  return counts;
}

}  // namespace percepta::store
