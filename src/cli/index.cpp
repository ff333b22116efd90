#include "cli/index.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>

#include "cli/cosine.h"
#include "cli/job.h"

namespace percepta::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse(const fs::path& path, std::string_view why) {
  throw Error(PERCEPTA_ERROR_INPUT, fmt::format("{}: {}", path.string(), why));
}

}  // namespace

Index::Index(const fs::path& path) {
  std::error_code ignored;
  fs::is_directory(path, ignored) ? open_job(path) : open_array({path});
  if (lines_.empty()) refuse(path, "it has no current vectors; run `percepta encode` again");
}

void Index::open_array(const ArrayFiles& files) {
  const auto [rows, width] = read_shape(array_.emplace(files.array, "re"));
  list_path_ = files.list();
  std::error_code ignored;
  if (!fs::exists(list_path_, ignored)) {
    refuse(files.array, fmt::format("its list of inputs, {}, is missing; copy that too, or write "
                                    "both with `percepta encode --pool FOLDER -o {}`",
                                    list_path_.string(), files.array.string()));
  }
  const Stream list(list_path_, "re");
  if (!array_->is_in_place()) refuse(files.array, "it has just been replaced; try again");
  list_.resize(list.size());
  list.read_at(0, std::ssize(list_), list_.data());
  if (list_.find('\0') != std::string::npos)
    refuse(list_path_, "this is UTF-16, or no text at all; save it as UTF-8");
  split_list();
  if (std::ssize(lines_) != rows) {
    refuse(files.array, fmt::format("it has {} rows, but {} names {} inputs; run the `percepta "
                                    "encode` that wrote them again",
                                    rows, list_path_.string(), lines_.size()));
  }
  width_ = width;
  extents_.push_back({files.array, kHeaderBytes, 0, rows});
}

void Index::open_job(const fs::path& folder) {
  const Json settings = Job::settings_in(folder);
  if (!settings.contains("format_version") || !settings.contains("fingerprint") ||
      !settings.contains("model")) {
    refuse(folder,
           "this folder has no sound job.json; give what `percepta encode --pool` wrote with -o");
  }
  if (settings["format_version"] != Job::kFormatVersion)
    refuse(folder, "a later Percepta wrote this job; use that");
  if (settings.value("pool", Json()) != true)
    refuse(folder, "its rows are not pooled; encode the inputs with --pool, into another folder");
  list_path_ = folder / Manifest::kName;
  Manifest manifest(folder, Manifest::Access::kRead);
  manifest.read();
  int64_t first_row = 0;
  for (const Manifest::Entry& entry : manifest.entries()) {
    if (!entry.is_current()) continue;
    const Manifest::Stored& stored = *entry.rows;
    if (width_ == 0) width_ = Json::parse(stored.description).at("width");
    const auto rows = static_cast<int64_t>(stored.floats) / width_;
    extents_.push_back({folder / stored.output,
                        static_cast<int64_t>(stored.offset.value_or(kHeaderBytes)), first_row,
                        rows});
    first_row += rows;
    list_ += lines_for(entry, settings);
  }
  split_list();
  if (std::ssize(lines_) != first_row) refuse(list_path_, "its rows differ in width; restore it");
}

void Index::split_list() {
  for (std::string_view rest = list_; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    if (line.find_first_not_of(" \t\r") != std::string_view::npos) lines_.push_back(line);
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
}

Json Index::source_of(int64_t row) const {
  Json line = Json::parse(lines_[row], nullptr, false);
  for (const char* key : {"input", "model", "fingerprint"}) {
    if (line.contains(key) && line[key].is_string()) continue;
    refuse(list_path_, fmt::format("the line of row {} is not JSON in UTF-8 that names its {}; run "
                                   "the `percepta encode` that wrote it again",
                                   row, key));
  }
  return line;
}

/// The rows are read in blocks that stay in L2.
void Index::score(std::span<const float> query, int64_t begin, int64_t end, float* out) const {
  constexpr int64_t kBlockBytes = 1 << 18;
  const int64_t row_bytes = width_ * int64_t{sizeof(float)};
  const int64_t block_rows = std::max<int64_t>(1, kBlockBytes / row_bytes);
  std::vector<float> block(block_rows * width_);
  std::optional<Stream> opened;
  for (const auto& [path, offset, first_row, rows] : extents_) {
    const int64_t last = std::min(end, first_row + rows);
    for (int64_t row = std::max(begin, first_row); row < last; row += block_rows) {
      if (!array_ && !(opened && opened->path() == path)) opened.emplace(path, "re");
      const int64_t count = std::min(block_rows, last - row);
      (array_ ? array_ : opened)
          ->read_at(offset + (row - first_row) * row_bytes, count * row_bytes, block.data());
      cosines(query, block.data(), count, out + row);
    }
  }
}

std::vector<float> Index::cosines_to(std::span<const float> query, int threads) const {
  const int64_t rows = std::ssize(lines_);
  std::vector<float> scores(rows);
  std::vector<std::future<void>> parts(threads);
  for (int part = 0; part < threads; ++part) {
    parts[part] = std::async(std::launch::async, &Index::score, this, query, rows * part / threads,
                             rows * (part + 1) / threads, scores.data());
  }
  for (std::future<void>& part : parts) part.get();
  return scores;
}

}  // namespace percepta::cli
