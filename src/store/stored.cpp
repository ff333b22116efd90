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
    ListLine line = array_.line(row);
    if (!line.matches(vector_of(row))) throw Mismatch(array_.mismatch());
    return source_in(std::move(line), row);
  }

  /// A long clip has thousands of lines, so its ends are found by steps that double and then halve.
  Source input_of(int64_t row) const override {
    const ListLine line = array_.line(row);
    const auto reach = [&](int64_t direction) {
      const auto is_own = [&](int64_t distance) {
        const int64_t other = row + direction * distance;
        return other >= 0 && other < shape().rows && array_.line(other).continues(line);
      };
      int64_t step = 1;
      while (line.continues(line) && is_own(step)) step *= 2;
      int64_t distance = step / 2;
      for (step /= 4; step > 0; step /= 2) distance += is_own(distance + step) ? step : 0;
      return distance;
    };
    const int64_t first = row - reach(-1);
    Source whole = source_in(first == row ? line : array_.line(first), first);
    whole.rows = row + reach(1) + 1 - first;
    return whole;
  }

  std::vector<float> vector_of(int64_t row) const override {
    std::vector<float> values(shape().width);
    array_.read(row, 1, values.data());
    return values;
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
  Source source_in(ListLine line, int64_t row) const {
    return {.input = locate_input(line.input, line.size, settings().location, location_),
            .first_row = row,
            .time = line.time,
            .page = line.page,
            .kind = line.kind,
            .seconds = line.seconds,
            .date = std::move(line.date),
            .bytes = std::stoll(line.size),
            .sha256 = std::move(line.sha256),
            .fingerprint = std::move(line.fingerprint)};
  }

  std::vector<Source> list_inputs() const override {
    std::vector<Source> all;
    ListLine first;
    for (int64_t row = 0; row < shape().rows; ++row) {
      ListLine line = array_.line(row);
      if (line.continues(first)) {
        ++all.back().rows;
      } else {
        all.push_back(source_in(first = std::move(line), row));
      }
    }
    return all;
  }

  ArrayReader array_;
  std::string location_;
};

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
    Source source = input_of(row);
    for (const Moment& moment : rows_at(row).moments(settings_.pools())) {
      source.rows = moment.rows;
      source.time = moment.time;
      source.page = moment.page;
      if (row < source.first_row + moment.rows) break;
      source.first_row += moment.rows;
    }
    return source;
  }

  Source input_of(int64_t row) const override {
    const size_t index = index_of(row);
    const StoredRows& rows = rows_at(row);
    const Moment first = rows.moments(settings_.pools()).front();
    return {
        .input =
            locate_input(entries_[index]->input, rows.stamp.size(), settings_.location, location_),
        .first_row = first_rows_[index],
        .rows = rows.count,
        .time = first.time,
        .page = first.page,
        .kind = rows.kind.value_or(Kind::kPicture),
        .seconds = rows.seconds(),
        .date = rows.date,
        .bytes =
            rows.sha256.empty() ? -1 : std::strtoll(rows.stamp.size_and_time.c_str(), nullptr, 10),
        .sha256 = rows.sha256,
        .fingerprint = settings_.fingerprint};
  }

  std::vector<float> vector_of(int64_t row) const override {
    const std::vector<float> all = reader_->read_or_fail(rows_at(row));
    const auto first = all.begin() + (row - first_rows_[index_of(row)]) * shape_.width;
    return {first, first + shape_.width};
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
  size_t index_of(int64_t row) const {
    return std::ranges::upper_bound(first_rows_, row) - first_rows_.begin() - 1;
  }
  const StoredRows& rows_at(int64_t row) const { return entries_.at(index_of(row))->rows.value(); }

  std::vector<Source> list_inputs() const override {
    std::vector<Source> all;
    all.reserve(first_rows_.size());
    for (const int64_t row : first_rows_) all.push_back(input_of(row));
    return all;
  }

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

const std::vector<Source>& Stored::inputs() const {
  const std::scoped_lock lock(mutex_);
  if (!inputs_) inputs_ = list_inputs();
  return *inputs_;
}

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
                    "`percepta encode` again to synchronise them",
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
  log(LogLevel::kWarning, fmt::format("{} or its list is damaged or out of date, so its job is "
                                      "read instead; run `percepta encode` again to repair them",
                                      path));
  return open_job(folder);
}

}  // namespace percepta::store
