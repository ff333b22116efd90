#include "store/row_files.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/checksum.h"
#include "base/error.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "store/migration.h"

namespace percepta::store {

uint64_t checksum_of_rows(std::span<const float> values) { return checksum_of(as_chars(values)); }

RowReader::RowReader(fs::path folder, const Manifest& manifest, bool is_pooled)
    : folder_(std::move(folder)), is_pooled_(is_pooled) {
  for (size_t i = 0; i < packed_.size(); ++i) {
    const auto uses_it = [&](const Entry& entry) {
      return entry.rows && entry.rows->offset && entry.rows->output == kPackedNames.at(i);
    };
    if (std::ranges::none_of(manifest.entries(), uses_it)) continue;
    try {
      packed_.at(i).emplace(File::for_reading(folder_ / kPackedNames.at(i)));
    } catch (const Failure& failure) {
      if (failure.system_error() != std::errc::no_such_file_or_directory) throw;
      has_found_all_ = false;
    }
  }
}

std::optional<std::vector<float>> RowReader::read(const StoredRows& rows) const {
  std::optional<File> own;
  const std::optional<File>* file = &own;
  if (rows.offset) {
    file = &packed_.at(rows.output == kPackedNames[1] ? 1 : 0);
  } else if (const std::string path = (folder_ / rows.output).string(); Stamp::of(path).is_file()) {
    own.emplace(File::for_reading(path));
  }
  if (!*file) return std::nullopt;
  const int64_t offset = rows.offset.value_or(formats::kMatrixHeaderBytes);
  const int64_t room = (*file)->size() - offset;
  if (room < rows.bytes() || (own && room != rows.bytes())) return std::nullopt;
  std::vector<float> values(rows.count * rows.width);
  (*file)->read_at(offset, rows.bytes(), values.data());
  if (rows.checksum ? checksum_of_rows(values) != *rows.checksum
                    : looks_damaged(values, is_pooled_))
    return std::nullopt;
  return values;
}

RowFiles::RowFiles(const fs::path& folder, const Manifest& manifest, std::string format,
                   bool is_pooled)
    : RowReader(folder, manifest, is_pooled),
      format_(std::move(format)),
      current_(packed_[1] ? 1 : 0) {
  if (!is_packed()) return;
  // A file that no entry names is what a killed compaction has left.
  if (!packed_.at(1 - current_)) fs::remove(folder_ / kPackedNames.at(1 - current_));
  open_packed(current_);
}

File& RowFiles::open_packed(size_t index) {
  return packed_.at(index).emplace(folder_ / kPackedNames.at(index), os::Access::kAppend);
}

bool RowFiles::verify(StoredRows& rows) const {
  const Stamp stamp =
      rows.offset ? Stamp() : Stamp::of((folder_ / rows.output).string(), Stamp::Writer::kThisJob);
  if (stamp.proves_unchanged_since(rows.output_stamp)) return false;
  const std::optional<std::vector<float>> values = read(rows);
  rows.is_damaged = !values;
  const bool has_changed = !rows.checksum || (values && stamp != rows.output_stamp);
  // Damaged rows get a checksum too, so that rows which later lie in their place are not taken.
  if (!rows.checksum) rows.checksum = values ? checksum_of_rows(*values) : 0;
  if (values) rows.output_stamp = stamp;
  return has_changed;
}

void RowFiles::write(std::span<const float> values, StoredRows& rows) {
  rows.checksum = checksum_of_rows(values);
  rows.is_damaged = false;
  if (is_packed()) {
    File& file = packed_.at(current_).value();
    rows.output = kPackedNames.at(current_);
    rows.offset = file.size();
    return file.write(as_chars(values));
  }
  const fs::path path = folder_ / rows.output;
  std::error_code ignored;  // Writing names the cause.
  fs::create_directories(path.parent_path(), ignored);
  const auto write_matrix = format_ == "npy" ? formats::write_npy : formats::write_safetensors;
  write_matrix(path, values.data(), rows.count, rows.width);
  rows.output_stamp = Stamp::of(path.string(), Stamp::Writer::kThisJob);
}

void RowFiles::point_nowhere(StoredRows& rows) const {
  rows.output = kPackedNames.at(current_);
  rows.offset = 0;
  rows.checksum = 0;
}

void RowFiles::remove(const StoredRows& rows) const {
  fs::path path = fs::path(rows.output).lexically_normal();
  // Only a file of rows is deleted, whatever an edited manifest says.
  if (is_packed() || path.extension() != extension()) return;
  fs::remove(folder_ / path);
  std::error_code is_not_empty;
  while (!(path = path.parent_path()).empty() && !fs::is_symlink(folder_ / path) &&
         fs::remove(folder_ / path, is_not_empty)) {
  }
}

void RowFiles::sync() {
  if (is_packed()) packed_.at(current_).value().sync();
}

/// The rows move to the other file, so that the old one holds until the manifest is replaced.
void RowFiles::compact(Manifest& manifest) {
  if (!is_packed()) return;
  const size_t other = 1 - current_;
  int64_t used = 0;
  for (const Entry& entry : manifest.entries()) used += entry.rows ? entry.rows->bytes() : 0;
  if (used == packed_.at(current_).value().size() && !packed_.at(other)) return;

  const fs::path old_path = folder_ / kPackedNames.at(current_);
  Draft draft(folder_ / kPackedNames.at(other), "rows");
  fs::permissions(draft.path(), fs::status(old_path).permissions());
  for (const Entry& entry : manifest.entries()) {
    if (entry.rows) draft.write(as_chars(read_or_fail(*entry.rows)));
  }
  draft.commit();
  int64_t offset = 0;
  for (Entry& entry : manifest.entries()) {
    if (!entry.rows) continue;
    entry.rows->output = kPackedNames.at(other);
    entry.rows->offset = std::exchange(offset, offset + entry.rows->bytes());
  }
  open_packed(other);
  manifest.mark_changed();
  manifest.save();
  packed_.at(std::exchange(current_, other)).reset();
  fs::remove(old_path);
}

std::vector<float> RowReader::read_or_fail(const StoredRows& rows) const {
  std::optional<std::vector<float>> values = read(rows);
  if (values) return *std::move(values);
  throw Failure(
      Fault::kInput, (folder_ / rows.output).string(),
      fmt::format(
          "it is truncated, missing or damaged; {}run the `percepta encode` that wrote it again",
          rows.offset ? "" : "delete it, and "));
}

}  // namespace percepta::store
