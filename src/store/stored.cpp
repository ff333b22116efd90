#include "store/stored.h"

#include <algorithm>

#include "base/numbers.h"
#include "store/relocation.h"

namespace percepta::store {
namespace {

class StoredArray final : public Stored {
 public:
  explicit StoredArray(const ArrayFiles& files)
      : array_(files), location_(location_of(files.array)) {}

  const JobSettings& settings() const override { return array_.settings(); }
  formats::MatrixShape shape() const override { return array_.shape(); }

  Source source_of(int64_t row) const override {
    std::vector<float> values(shape().width);
    array_.read(row, 1, values.data());
    ListLine line = array_.line(row);
    if (!line.matches(values)) throw Mismatch(array_.mismatch());
    return {locate_input(line.input, line.size, settings().location, location_),
            row,
            1,
            line.time,
            std::move(line.sha256),
            std::move(line.fingerprint)};
  }

  void scan(int part, int parts, const Visit& visit) const override {
    constexpr int64_t kBlockFloats = 1 << 16;
    const auto [rows, width] = shape();
    const int64_t block_rows = std::max<int64_t>(1, kBlockFloats / width);
    std::vector<float> block(block_rows * width);
    const int64_t end = rows * (part + 1) / parts;
    for (int64_t row = rows * part / parts; row < end; row += block_rows) {
      const int64_t count = std::min(block_rows, end - row);
      array_.read(row, count, block.data());
      visit(row, count, block.data());
    }
  }

  std::vector<float> read_all() const override {
    std::vector<float> values(shape().rows * shape().width);
    array_.read(0, shape().rows, values.data());
    return values;
  }

  ErrataCounts count_errata(const Model* model) const override {
    Errata errata = Errata::for_reading(settings(), model);
    ErrataCounts counts;
    if (array_.has_errata() || errata.may_apply(array_.oldest_rules()))
      array_.for_each_entry(
          [&](Entry& entry, int64_t /*row*/) { counts.add(errata.reason_for(entry)); });
    counts.set_unjudged(errata.unjudged());
    return counts;
  }

 private:
  ArrayReader array_;
  std::string location_;
};

/// How many frames, or pairs of frames, share a clip's rows equally. It is 0 if the line does not
/// tell.
int64_t moments_of(const StoredRows& rows, bool is_pooled) {
  if (is_pooled) return rows.count;
  const Json grids = parse_object(rows.description).value("grids", Json());
  const int64_t pieces = grids.is_array() ? std::ssize(grids) : 0;
  return pieces > 0 && rows.count % pieces == 0 ? pieces : 0;
}

class StoredJob final : public Stored {
 public:
  StoredJob(const fs::path& folder, JobSettings settings)
      : settings_(std::move(settings)), location_(location_of(folder)) {
    // A run that compacts the rows replaces the manifest, and then removes the file that it named.
    constexpr int kTries = 3;
    for (int tries = 0; tries < kTries && !(reader_ && reader_->has_found_all()); ++tries) {
      manifest_.emplace(folder, Manifest::Access::kRead).read();
      reader_.emplace(folder, *manifest_, settings_.pools());
    }
    for (const Entry& entry : manifest_->entries()) {
      if (!entry.is_current()) continue;
      if (shape_.rows > 0 && entry.rows->width != shape_.width)
        throw Failure(Fault::kInput, folder.string(),
                      "its rows differ in width; read its files one by one");
      entries_.push_back(&entry);
      first_rows_.push_back(shape_.rows);
      shape_ = {shape_.rows + entry.rows->count, entry.rows->width};
    }
  }

  const JobSettings& settings() const override { return settings_; }
  formats::MatrixShape shape() const override { return shape_; }

  Source source_of(int64_t row) const override {
    const size_t index = std::ranges::upper_bound(first_rows_, row) - first_rows_.begin() - 1;
    const Entry& entry = *entries_.at(index);
    const StoredRows& rows = entry.rows.value();
    Source source{locate_input(entry.input, rows.stamp.size(), settings_.location, location_),
                  first_rows_[index],
                  rows.count,
                  std::nullopt,
                  rows.sha256,
                  settings_.fingerprint};
    const std::vector<double> times = rows.times();
    const int64_t moments = times.empty() ? 0 : moments_of(rows, settings_.pools());
    if (moments == 0) return source;
    source.rows = rows.count / moments;
    const int64_t moment = (row - source.first_row) / source.rows;
    source.first_row += moment * source.rows;
    source.time = time_of(moment, moments, times);
    return source;
  }

  void scan(int part, int parts, const Visit& visit) const override {
    const int64_t count = std::ssize(entries_);
    for (int64_t i = count * part / parts; i < count * (part + 1) / parts; ++i) {
      const StoredRows& rows = entries_[i]->rows.value();
      const std::optional<std::vector<float>> values = reader_->read(rows);
      visit(first_rows_[i], rows.count, values ? values->data() : nullptr);
    }
  }

  std::vector<float> read_all() const override {
    std::vector<float> values(shape_.rows * shape_.width);
    auto out = values.begin();
    for (const Entry* entry : entries_)
      out = std::ranges::copy(reader_->read_or_fail(entry->rows.value()), out).out;
    return values;
  }

  ErrataCounts count_errata(const Model* model) const override {
    Errata errata = Errata::for_reading(settings_, model);
    ErrataCounts counts;
    for (const Entry* entry : entries_) counts.add(errata.reason_for(*entry));
    counts.set_unjudged(errata.unjudged());
    return counts;
  }

 private:
  JobSettings settings_;
  std::string location_;
  std::optional<Manifest> manifest_;
  std::optional<RowReader> reader_;
  std::vector<const Entry*> entries_;  ///< Those that are current.
  std::vector<int64_t> first_rows_;
  formats::MatrixShape shape_;
};

std::shared_ptr<const Stored> open_job(const fs::path& folder) {
  std::optional<JobSettings> settings = JobSettings::read(folder);
  if (settings) return std::make_shared<const StoredJob>(folder, *std::move(settings));
  throw Failure(Fault::kInput, folder.string(),
                "its job.json is missing or invalid; give what `percepta encode` wrote with -o");
}

}  // namespace

std::shared_ptr<const Stored> Stored::open(const std::string& path, const Log& log) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return open_job(path);
  const ArrayFiles files = ArrayFiles::at(path);
  const std::optional<JobSettings> of_job = JobSettings::read(files.job());
  // A run has yet to write the array, or is replacing it, while either file is missing.
  const auto is_incomplete = [&] {
    return is_gone(files.array.string()) || is_gone(files.list().string());
  };
  try {
    auto array = std::make_shared<const StoredArray>(files);
    if (!of_job || of_job->list_id.empty() || of_job->list_id == array->settings().list_id)
      return array;
    log(LogLevel::kWarning,
        fmt::format("{} is not the list that its job wrote last, so the job is read instead; run "
                    "`percepta encode` again to bring them in step",
                    files.list().string()));
    return open_job(files.job());
  } catch (const Failure& failure) {
    if (!of_job) throw;
    return is_incomplete() ? open_job(files.job()) : open_instead(path, Mismatch(failure), log);
  }
}

std::shared_ptr<const Stored> Stored::open_instead(const std::string& path,
                                                   const Mismatch& mismatch, const Log& log) {
  const fs::path folder = ArrayFiles::at(path).job();
  if (!JobSettings::read(folder)) throw mismatch;
  log(LogLevel::kWarning,
      fmt::format("{} or its list is damaged or out of date, so its job is read instead; run "
                  "`percepta encode` again to mend them",
                  path));
  return open_job(folder);
}

}  // namespace percepta::store
