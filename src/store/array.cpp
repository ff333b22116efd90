#include "store/array.h"

#include "base/bytes.h"
#include "base/checksum.h"
#include "base/error.h"
#include "store/errata.h"
#include "store/lines.h"
#include "store/migration.h"

namespace percepta::store {
namespace {

constexpr std::string_view kWriteAgain = "run the `percepta encode` that wrote them again";

using Sink = std::function<void(std::string_view)>;

/// Gives the bytes of the array and of its list.
void generate_array(const Manifest& manifest, const RowReader& reader, const JobSettings& settings,
                    const Sink& to_array, const Sink& to_list) {
  formats::MatrixShape shape;
  Json header = settings.to_json();
  int oldest_rules = kRules;
  for (const Entry& entry : manifest.entries()) {
    if (!entry.is_current()) continue;
    shape = {shape.rows + entry.rows->count, entry.rows->width};
    oldest_rules = std::min(oldest_rules, entry.rows->rules);
    if (!entry.rows->erratum.empty()) header["has_errata"] = true;
  }
  header["oldest_rules"] = oldest_rules;
  to_array(formats::npy_header(shape));
  for (const Entry& entry : manifest.entries()) {
    if (!entry.is_current()) continue;
    const StoredRows& rows = *entry.rows;
    const std::vector<float> values = reader.read_or_fail(rows);
    to_array(as_chars(values));
    const std::vector<Moment> moments = rows.moments(true);
    Json line = input_json(entry.input);
    line["model"] = settings.model;
    line["fingerprint"] = settings.fingerprint;
    if (!rows.sha256.empty()) {
      line["sha256"] = rows.sha256;
      line["bytes"] = std::strtoll(rows.stamp.size_and_time.c_str(), nullptr, 10);
    }
    line["rules"] = rows.rules;
    if (rows.kind == Kind::kSound) line["kind"] = name_of(Kind::kSound);
    if (!rows.date.empty()) line["date"] = rows.date;
    if (const double seconds = rows.seconds(); seconds > 0) line["seconds"] = seconds;
    if (!rows.erratum.empty()) line["erratum"] = rows.erratum;
    for (int64_t row = 0; row < rows.count; ++row) {
      const Moment& moment = moments[std::min<int64_t>(row, std::ssize(moments) - 1)];
      if (moment.time) line["time"] = *moment.time;
      if (moment.page > 0) line["page"] = moment.page;
      line["checksum"] =
          to_hex(checksum_of_rows(std::span(values).subspan(row * rows.width, rows.width)));
      if (!header.is_null()) line["job"] = std::exchange(header, nullptr);
      to_list(to_text(line) + '\n');
      line.erase("job");
    }
  }
}

/// Compares what it is given with a file's content.
class Comparison {
 public:
  explicit Comparison(const fs::path& path) {
    if (Stamp::of(path.string()).is_file()) size_ = file_.emplace(File::for_reading(path)).size();
  }

  void add(std::string_view bytes) {
    if (file_ && offset_ + std::ssize(bytes) <= size_) {
      found_.resize(bytes.size());
      file_->read_at(offset_, std::ssize(bytes), found_.data());
    }
    offset_ += std::ssize(bytes);
    if (offset_ > size_ || found_ != bytes) throw Difference();
  }
  bool has_ended() const { return offset_ == size_; }

  struct Difference : std::exception {};

 private:
  std::optional<File> file_;
  int64_t size_ = 0;
  int64_t offset_ = 0;
  std::string found_;
};

bool is_up_to_date(const ArrayFiles& files, const Manifest& manifest, const RowReader& rows,
                   const JobSettings& settings) try {
  Comparison array(files.array);
  Comparison list(files.list());
  generate_array(manifest, rows, settings, std::bind_front(&Comparison::add, &array),
                 std::bind_front(&Comparison::add, &list));
  return array.has_ended() && list.has_ended();
} catch (const Comparison::Difference&) {
  return false;
}

}  // namespace

ArrayFiles ArrayFiles::at(const fs::path& path) {
  std::error_code error;
  ArrayFiles own{path};
  if (!fs::is_symlink(path, error) || fs::exists(own.job(), error) || own.has_list()) return own;
  const ArrayFiles linked{fs::canonical(path, error)};
  return !error && linked.has_list() ? linked : own;
}

bool ArrayFiles::has_list() const {
  if (array.extension() != ".npy" || !Stamp::of(list().string()).is_file()) return false;
  bool is_ours = false;
  try {
    read_lines(File::for_reading(list()), [&](const Line& line) {
      const Json fields = parse_object(line.text);
      is_ours = fields.contains("input") && fields.contains("fingerprint");
      return false;
    });
  } catch (const Failure& failure) {
    if (failure.fault() != Fault::kInput) throw;
  }
  return is_ours;
}

ArrayReader::ArrayReader(const ArrayFiles& files) : array_(File::for_reading(files.array)) {
  const auto refuse = [&](const std::string& why) {
    throw Failure(Fault::kInput, files.array.string(), why);
  };
  const std::optional<formats::MatrixShape> shape = formats::read_npy_shape(array_);
  if (!shape)
    refuse(
        "this is not a NumPy matrix of float32 in C order; give what `percepta encode --pool` "
        "wrote");
  shape_ = shape.value();
  if ((array_.size() - formats::kMatrixHeaderBytes) / shape_.width / int64_t{sizeof(float)} <
      shape_.rows)
    refuse("it is truncated; run the `percepta encode` that wrote it again");
  if (is_gone(files.list().string())) {
    refuse(
        fmt::format("its list of inputs, {}, is missing; copy that too, or write both with "
                    "`percepta encode --pool FOLDER -o {}`",
                    files.list().string(), files.array.string()));
  }
  list_.emplace(File::for_reading(files.list()));
  if (!array_.is_in_place()) refuse("it has just been replaced; try again");
  modified_ = os::status_of(files.array).value_or(os::FileStatus()).modified;
  read_lines(*list_, [&](const Line& line) {
    offsets_.push_back(line.offset);
    return true;
  });
  if (std::ssize(offsets_) != shape_.rows) {
    refuse(fmt::format("it has {} rows, but {} names {} inputs; {}", shape_.rows,
                       files.list().string(), offsets_.size(), kWriteAgain));
  }
  offsets_.push_back(list_->size());
  if (shape_.rows == 0) refuse("it has no vectors; run `percepta encode` again");

  const ListLine first = line(0);
  const Json fields = fields_of(0);
  Json header = fields.value("job", Json());
  const Json oldest = header.is_object() ? header.value("oldest_rules", Json()) : Json();
  oldest_rules_ = oldest.is_number_unsigned() ? oldest.get<int>() : kRulesOfFormat1Arrays;
  has_errata_ = header.contains("has_errata");
  const Json model = fields.value("model", Json());
  settings_ = JobSettings::from_json(std::move(header), files.list())
                  .value_or(JobSettings{.format_version = 1,
                                        .model = model.is_string() ? model.get<std::string>() : "",
                                        .fingerprint = first.fingerprint,
                                        .options = {{"format", "packed"}, {"pool", true}}});
  for (const char* key : {"oldest_rules", "has_errata"}) settings_.options.erase(key);
}

Json ArrayReader::fields_of(int64_t row) const {
  std::string text(offsets_.at(row + 1) - offsets_[row], '\0');
  list_->read_at(offsets_[row], std::ssize(text), text.data());
  return parse_object(text);
}

ListLine ArrayReader::line(int64_t row) const {
  const Json fields = fields_of(row);
  try {
    ListLine line{.input = input_in(fields),
                  .page = fields.value("page", 0),
                  .seconds = fields.value("seconds", 0.0),
                  .date = fields.value("date", ""),
                  .fingerprint = fields.at("fingerprint"),
                  .sha256 = fields.value("sha256", ""),
                  .size = std::to_string(fields.value("bytes", int64_t{-1})),
                  .rules = fields.value("rules", kRulesOfFormat1Arrays),
                  .erratum = fields.value("erratum", ""),
                  .checksum = hex_in(fields, "checksum")};
    if (fields.contains("time")) line.time = fields["time"].get<double>();
    if (line.time)
      line.kind = fields.value("kind", "") == name_of(Kind::kSound) ? Kind::kSound : Kind::kVideo;
    return line;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception&) {
    throw Failure(Fault::kInput, list_->path().string(),
                  fmt::format("the line of row {} is not JSON in UTF-8 that names its input and "
                              "fingerprint; {}",
                              row, kWriteAgain));
  }
}

void ArrayReader::read(int64_t first_row, int64_t count, float* out) const {
  const int64_t row_bytes = shape_.width * int64_t{sizeof(float)};
  array_.read_at(formats::kMatrixHeaderBytes + first_row * row_bytes, count * row_bytes, out);
}

void ArrayReader::for_each_entry(const std::function<void(Entry&, int64_t)>& take) const {
  std::optional<ListLine> next = line(0);
  for (int64_t row = 0; next;) {
    const ListLine first = *next;
    const int64_t first_row = row;
    Json description = Json::object();
    if (first.seconds > 0) description["seconds"] = first.seconds;
    // The moments of one input lie together.
    do {
      if (next->time) description["times"].push_back(*next->time);
      if (next->page > 0) description["pages"].push_back(next->page);
      next = ++row < shape_.rows ? std::optional(line(row)) : std::nullopt;
    } while (next && next->continues(first));
    // The list has no time of modification, so a file is known by its digest, or else must be older
    // than the array.
    const Stamp stamp = first.sha256.empty() ? Stamp::before(modified_) : Stamp{first.size + " 0"};
    Entry entry{first.input, StoredRows{.count = row - first_row,
                                        .width = shape_.width,
                                        .kind = first.kind,
                                        .description = to_text(description),
                                        .stamp = stamp,
                                        .sha256 = first.sha256,
                                        .date = first.date,
                                        .rules = first.rules,
                                        .erratum = first.erratum}};
    take(entry, first_row);
  }
}

Failure ArrayReader::mismatch() const {
  return Failure(Fault::kInput, array_.path().string(),
                 fmt::format("its vectors are not those that {} was written for, so one of the two "
                             "is damaged or from another run; restore both, or remove both and "
                             "encode again",
                             list_->path().string()));
}

void write_array(const ArrayFiles& files, const Manifest& manifest, const RowReader& rows,
                 JobSettings& settings) {
  Checksum id;
  for (const Entry& entry : manifest.entries()) {
    if (entry.is_current()) id.add(entry.input + to_hex(entry.rows->checksum.value()));
  }
  settings.list_id = to_hex(id.value());
  if (is_up_to_date(files, manifest, rows, settings)) return;

  const std::string name = to_hex(checksum_of(files.array.filename().string()));
  Draft array(files.array, name + "-array");
  Draft list(files.list(), name + "-list");
  // A new list is as private as its array.
  if (is_gone(list.target().string()))
    fs::permissions(list.path(), fs::status(array.path()).permissions());
  generate_array(manifest, rows, settings, std::bind_front(&Draft::write, &array),
                 std::bind_front(&Draft::write, &list));
  array.sync();
  list.sync();
  fs::remove(list.target());
  array.commit();
  list.commit();
}

}  // namespace percepta::store
