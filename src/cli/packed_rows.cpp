#include "cli/packed_rows.h"

#include <algorithm>

namespace percepta::cli {
namespace {

namespace fs = std::filesystem;

/// They take turns.
constexpr std::array<std::string_view, 2> kNames{"rows-a.f32", "rows-b.f32"};

fs::path other_than(fs::path path) {
  return path.replace_filename(path.filename() == kNames[0] ? kNames[1] : kNames[0]);
}

std::string_view name_in(Manifest& manifest) {
  const auto is_in_second = [](const Manifest::Entry& entry) {
    return entry.rows && entry.rows->output == kNames[1];
  };
  return kNames[std::ranges::any_of(manifest.entries(), is_in_second) ? 1 : 0];
}

}  // namespace

PackedRows::PackedRows(const fs::path& folder, Manifest& manifest)
    : manifest_(manifest), file_(folder / name_in(manifest), "a+e") {
  fs::remove(other_than(file_.path()));
  const uint64_t size = file_.size();
  for (Manifest::Entry& entry : manifest.entries()) {
    const auto& rows = entry.rows;
    if (!rows || (rows->output == file_.path().filename() && rows->offset &&
                  *rows->offset <= size && rows->bytes() <= size - *rows->offset))
      continue;
    entry.rows.reset();
    manifest.touch();
  }
  manifest.tidy();  // Before other rows take their place.
}

void PackedRows::append(const Rows& rows, Manifest::Stored& stored) {
  stored.output = file_.path().filename();
  stored.offset = file_.size();
  file_.buffer({reinterpret_cast<const char*>(rows.values.data()), stored.bytes()});
  file_.sync();
}

std::string PackedRows::read(const Manifest::Stored& stored) const {
  std::string bytes(stored.bytes(), '\0');
  file_.read_at(static_cast<int64_t>(*stored.offset), std::ssize(bytes), bytes.data());
  return bytes;
}

void PackedRows::compact() {
  uint64_t used = 0;
  for (const Manifest::Entry& entry : manifest_.entries())
    used += entry.rows ? entry.rows->bytes() : 0;
  if (std::cmp_equal(used, file_.size())) return;
  Stream next(other_than(file_.path()), "a+e");
  uint64_t offset = 0;
  for (Manifest::Entry& entry : manifest_.entries()) {
    if (!entry.rows) continue;
    next.buffer(read(*entry.rows));
    entry.rows->output = next.path().filename();
    entry.rows->offset = std::exchange(offset, offset + entry.rows->bytes());
  }
  next.sync();
  manifest_.touch();
  manifest_.tidy();
  fs::remove(std::exchange(file_, std::move(next)).path());
}

}  // namespace percepta::cli
