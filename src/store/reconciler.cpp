#include "store/reconciler.h"

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"
#include "store/dates.h"

namespace percepta::store {
namespace {

/// Leaves room for a number and an extension within a file system's 255 bytes.
std::string shortened(const std::string& name) {
  constexpr size_t kLongest = 230;
  size_t end = name.rfind('/') + 1 + kLongest;
  while (end < name.size() && (name[end] & 0xC0) == 0x80) --end;
  return name.substr(0, end);
}

bool is_unchanged(const StoredRows& rows, const Stamp& stamp) {
  return !rows.sha256.empty() && stamp.proves_unchanged_since(rows.stamp);
}

}  // namespace

Reconciler::Reconciler(Job& job, const Model& model, const Log& log)
    : job_(job), manifest_(job.manifest()), log_(log), errata_(job.settings(), &model) {}

/// Rows that are found right take the current version of the rules, and so are judged only once.
std::string Reconciler::judge(Entry& entry) {
  StoredRows& rows = entry.rows.value();
  if (rows.rules >= kRules || !rows.erratum.empty()) return rows.erratum;
  rows.erratum = errata_.reason_for(entry);
  if (rows.erratum.empty() && !Stamp::of(entry.input).is_file()) return "";
  if (rows.erratum.empty()) rows.rules = kRules;
  manifest_.mark_changed();
  return rows.erratum;
}

/// Releases before 0.3 stored no dates.
void Reconciler::add_date(Entry& entry) {
  std::string& date = entry.rows.value().date;
  if (!date.empty()) return;
  date = date_of_file(entry.input);
  if (!date.empty()) manifest_.mark_changed();
}

void Reconciler::refresh(Entry& entry, const Stamp& stamp, const std::string& sha256) {
  StoredRows& rows = entry.rows.value();
  if (rows.stamp != stamp || rows.sha256 != sha256) manifest_.mark_changed();
  rows.stamp = stamp;
  rows.sha256 = sha256;
}

/// Returns whether the entry's rows must be made again. One whose file is gone is left for the end
/// of the run, since the file may turn up elsewhere.
bool Reconciler::review_unnamed(Entry& entry, const Exclusions& exclusions) {
  const Stamp stamp = Stamp::of(entry.input);
  const bool is_excluded = exclusions.excludes(entry.input);
  if (!entry.rows) {
    if (is_excluded || !stamp.is_file()) manifest_.set_error(entry, "");
    return false;
  }
  if (is_excluded) {
    excluded_entries_ += entry.is_current() ? 1 : 0;
    entry.has_obsolete_rows = true;
    manifest_.set_error(entry, "the file is excluded");
    return false;
  }
  if (!stamp.is_file() || !entry.rows->stamp.is_file()) return false;
  if (!is_unchanged(*entry.rows, stamp)) {
    std::string sha256;
    try {
      sha256 = sha256_of(Content::of_file(entry.input));
    } catch (const Failure&) {
      return false;  // A file that cannot be read now may be as it was.
    }
    if (!entry.rows->is_made_from(stamp, sha256)) {
      entry.has_obsolete_rows = true;
      if (entry.error.empty())
        manifest_.set_error(entry, "the file has changed since it was encoded");
      return false;
    }
    refresh(entry, stamp, sha256);
  }
  if (entry.rows->is_usable()) manifest_.set_error(entry, "");
  return !entry.rows->is_usable();
}

std::vector<Item> Reconciler::plan(std::vector<Input> inputs, const std::set<std::string>& folders,
                                   const Exclusions& exclusions,
                                   const std::function<void()>& tick) {
  ErrataCounts errata;
  int64_t damaged = 0;
  for (Entry& entry : manifest_.entries()) {
    if (!entry.rows) continue;
    tick();
    if (const std::string reason = judge(entry); !reason.empty() && !is_gone(entry.input))
      errata.add(reason);
    if (job_.settings().pools()) add_date(entry);
    damaged += entry.rows->is_damaged && entry.error.empty() ? 1 : 0;
    if (entry.rows->is_damaged && entry.error.empty())
      manifest_.set_error(entry, "its rows are missing or damaged");
    if (!job_.files().is_packed()) taken_names_.insert(lower_case(entry.rows->output));
  }
  errata.log(log_, job_.place().shown(), "they are encoded again");
  if (damaged > 0) {
    log_(LogLevel::kWarning,
         fmt::format("{}: the rows of {} are missing or damaged, and are encoded again",
                     job_.place().folder.string(), counted(damaged, "input")));
  }

  std::vector<Item> items;
  for (Input& input : inputs) {
    Entry& entry = manifest_.entry_of(absolute_path(input.path));
    if (std::exchange(entry.is_named, true)) continue;
    if (entry.rows && entry.rows->is_usable() && is_unchanged(*entry.rows, Stamp::of(input.path))) {
      manifest_.set_error(entry, "");
      ++unchanged_;
    } else {
      items.push_back({std::move(input), &entry});
    }
  }
  for (Entry& entry : manifest_.entries()) {
    if (entry.is_named) continue;
    tick();
    if (review_unnamed(entry, exclusions)) items.push_back({{entry.input}, &entry});
  }
  if (!items.empty()) known_.emplace(manifest_, folders);
  return items;
}

bool Reconciler::recognise(const Item& item) {
  Entry& entry = *item.entry;
  if (!entry.rows) {
    Entry* const former = known_->find_former_entry(entry.input, item.stamp, item.sha256);
    if (former == nullptr) return false;
    take_over(*former, item);
    if (!entry.rows) return false;
  } else if (!entry.rows->is_made_from(item.stamp, item.sha256)) {
    entry.has_obsolete_rows = true;
    return false;
  }
  refresh(entry, item.stamp, item.sha256);
  judge(entry);
  if (!entry.rows->is_usable()) return false;
  manifest_.set_error(entry, "");
  known_->add(entry);
  return true;
}

/// The rows stay where they are, unless their own file is named after another input's.
void Reconciler::take_over(Entry& former, const Item& item) {
  const StoredRows rows = former.rows.value();
  if (job_.files().is_packed() || file_name_of(former.input) == file_name_of(item.entry->input)) {
    item.entry->rows = rows;
  } else {
    if (const std::optional<std::vector<float>> values = job_.files().read(rows))
      store(item, rows, *values);
    job_.files().remove(rows);
  }
  former.rows.reset();
  former.error.clear();
  manifest_.mark_changed();
}

bool Reconciler::knows_content(const Item& item) {
  return known_->find_rows(item.sha256) != nullptr || replaced_.find(item.sha256) != nullptr;
}

std::optional<std::vector<float>> Reconciler::copy_rows(const Item& item) {
  std::optional<Replaced> source;
  if (const StoredRows* rows = known_->find_rows(item.sha256)) {
    if (auto values = job_.files().read(*rows)) source = {*rows, *std::move(values)};
  } else if (const std::shared_ptr<const Replaced> replaced = replaced_.find(item.sha256)) {
    source = *replaced;
  }
  if (!source) return std::nullopt;
  store(item, source->rows, source->values);
  return std::move(source->values);
}

void Reconciler::keep(const Item& item, const Encoding& encoding, std::span<const float> values) {
  Json description = encoding.description();
  StoredRows rows{.count = description["rows"],
                  .width = description["width"],
                  .kind = encoding.kind(),
                  .date = item.date,
                  .rules = kRules};
  for (const char* key : {"rows", "width"}) description.erase(key);
  rows.description = to_text(description);
  job_.record_tower(encoding.kind());
  store(item, std::move(rows), values);
}

void Reconciler::store(const Item& item, StoredRows rows, std::span<const float> values) {
  Entry& entry = *item.entry;
  RowFiles& files = job_.files();
  if (entry.rows && entry.rows->is_usable() && !entry.rows->sha256.empty()) {
    if (std::optional<std::vector<float>> old = files.read(*entry.rows)) {
      replaced_.keep(entry.rows->sha256,
                     std::make_shared<const Replaced>(Replaced{*entry.rows, *std::move(old)}),
                     entry.rows->bytes());
    }
  }
  if (!files.is_packed())
    rows.output = entry.rows ? entry.rows->output : free_name(item.input.name);
  rows.stamp = item.stamp;
  rows.sha256 = item.sha256;
  files.write(values, rows);
  if (entry.rows) manifest_.mark_changed();
  manifest_.set_error(entry, "");
  entry.rows = std::move(rows);
  entry.has_obsolete_rows = false;
  manifest_.append(entry);
  known_->add(entry);
}

std::string Reconciler::free_name(const std::string& name) {
  const std::string base = shortened(as_utf8(name));
  const std::string extension = job_.files().extension();
  std::string candidate = base + extension;
  while (!taken_names_.insert(lower_case(candidate)).second)
    candidate = fmt::format("{}.{}{}", base, ++namesakes_[lower_case(base)] + 1, extension);
  return candidate;
}

bool Reconciler::record_failure(const Item& item, const std::string& error,
                                bool is_the_inputs_fault) {
  Entry& entry = *item.entry;
  // A dangling link or an unreadable folder has no stamp, but is as it was while the walk finds it.
  std::string content = !item.sha256.empty()   ? item.sha256
                        : item.stamp.is_file() ? item.stamp.size_and_time
                        : item.input.is_walked ? "unreadable"
                                               : "";
  if (!is_the_inputs_fault) content.clear();
  const bool has_failed_before = !content.empty() && content == entry.failed_content;
  if (entry.error == as_utf8(error) && entry.failed_content == content) return has_failed_before;
  if (entry.rows || !entry.error.empty()) manifest_.mark_changed();
  entry.error = as_utf8(error);
  entry.failed_content = content;
  manifest_.append(entry);
  return has_failed_before;
}

void Reconciler::drop_damaged_rows() {
  for (Entry& entry : manifest_.entries()) {
    if (!job_.files().is_packed() || !entry.rows || !entry.rows->is_damaged) continue;
    entry.rows.reset();
    manifest_.mark_changed();
  }
}

}  // namespace percepta::store
