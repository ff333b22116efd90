#include "store/manifest.h"

#include <algorithm>

#include "base/error.h"
#include "store/lines.h"

namespace percepta::store {

Manifest::Manifest(const fs::path& folder, Access access) : path_(folder / kName) {
  if (access == Access::kRead) {
    if (!is_gone(path_.string())) file_.emplace(File::for_reading(path_));
    return;
  }
  // Another run may replace the file between opening and locking it.
  while (!file_ || !file_->is_in_place()) {
    if (file_.emplace(path_, os::Access::kAppend).try_lock()) continue;
    throw Failure(Fault::kFile, folder.string(),
                  "another run is writing there; wait for it, or choose another folder");
  }
}

void Manifest::read() {
  if (!file_) return;
  read_lines(*file_, [&](const Line& line) {
    const Json fields = parse_object(line.text);
    // A kill may cut the last line short, and an editor may leave its newline off.
    if (!line.is_ended) mark_changed();
    if (!line.is_ended && fields.is_null()) return true;
    try {
      Entry& entry = entry_of(input_in(fields));
      if (entry.rows || !entry.error.empty()) mark_changed();
      apply_line(fields, entry);
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception&) {
      throw Failure(
          Fault::kInput, path_.string(),
          fmt::format("line {} is damaged; remove it, and its input will be encoded again",
                      line.number));
    }
    return true;
  });
}

bool Manifest::has_rows() const {
  return std::ranges::any_of(entries_, [](const Entry& entry) { return entry.rows.has_value(); });
}

Entry* Manifest::find(std::string_view input) {
  const auto found = by_input_.find(input);
  if (found == by_input_.end()) return nullptr;
  return found->second->rows || !found->second->error.empty() ? found->second : nullptr;
}

Entry& Manifest::entry_of(const std::string& input) {
  if (const auto found = by_input_.find(input); found != by_input_.end()) return *found->second;
  Entry& entry = entries_.emplace_back(Entry{input});
  by_input_.emplace(entry.input, &entry);
  return entry;
}

void Manifest::rename(Entry& entry, std::string input) {
  by_input_.erase(entry.input);
  entry.input = std::move(input);
  by_input_.erase(entry.input);
  by_input_.emplace(entry.input, &entry);
  mark_changed();
}

void Manifest::set_error(Entry& entry, const std::string& error) {
  if (error.empty()) entry.failed_content.clear();
  if (std::exchange(entry.error, error) != error) mark_changed();
}

void Manifest::append(const Entry& entry) {
  const int64_t size = file_->size();
  try {
    file_->write(line_of(entry));
  } catch (const Failure&) {
    file_->truncate(size);  // Half a line would spoil the next one.
    throw;
  }
}

void Manifest::save() {
  if (!has_changes_) return;
  Draft draft(path_, "manifest");
  for (const Entry& entry : entries_) {
    if (entry.rows || !entry.error.empty()) draft.write(line_of(entry));
  }
  // The new file is locked before it takes the old one's place, so that no run comes between.
  draft.file().try_lock();
  draft.commit();
  file_.emplace(std::move(draft.file()));
  has_changes_ = false;
}

}  // namespace percepta::store
