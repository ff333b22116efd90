#include "cli/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <fstream>

namespace percepta::cli {
namespace {

namespace fs = std::filesystem;

std::string key_of(const std::string& input) {
  return input == "-" ? input : fs::absolute(input).lexically_normal().string();
}

/// Empty for what is no file, such as a pipe, which then never counts as finished.
std::string stamp_of(const std::string& input) {
  std::error_code error;
  const uintmax_t size = fs::file_size(input, error);
  if (error || input == "-") return {};
  const auto time = std::chrono::file_clock::to_sys(fs::last_write_time(input, error));
  return fmt::format(
      "{} {}", size,
      std::chrono::duration_cast<std::chrono::nanoseconds>(time.time_since_epoch()).count());
}

std::string folded(std::string name) {
  for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return name;
}

/// Leaves room for a number and an extension within a file system's 255 bytes.
std::string shortened(const std::string& name) {
  constexpr size_t kLongest = 230;
  size_t end = name.rfind('/') + 1 + kLongest;
  while (end < name.size() && (name[end] & 0xC0) == 0x80) --end;
  return name.substr(0, end);
}

/// On the towers that both know. A job names only those that its release could run, if any.
bool agree(const Json& recorded, const Json& current) {
  const auto towers = current.items();
  return recorded.is_object() && std::all_of(towers.begin(), towers.end(), [&](const auto& tower) {
           return recorded.value(tower.key(), tower.value()) == tower.value();
         });
}

std::string text_of(const Json& option) { return option.is_null() ? "not given" : to_text(option); }

template <class Predicate>
std::vector<fs::path> files_below(const fs::path& folder, const Predicate& is_wanted) {
  std::vector<fs::path> found;
  for (const fs::path& path :
       fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    if (is_wanted(path)) found.push_back(path);
  }
  return found;
}

/// One that a killed run was writing.
bool is_draft(const fs::path& path) {
  return path.filename().native().starts_with(".percepta-") && path.extension() == ".tmp";
}

bool is_gone(const std::string& input) {
  std::error_code error;
  return fs::status(input, error).type() == fs::file_type::not_found;
}

/// Empty if it cannot be read, which encoding will then report.
const std::string& digest_of(Item& item) {
  try {
    if (item.sha256.empty()) item.sha256 = hash_file(item.input);
  } catch (const Error&) {
    item.sha256.clear();
  }
  return item.sha256;
}

bool lies_in(const std::string& input, const std::vector<std::string>& folders) {
  return std::ranges::any_of(folders,
                             [&](const std::string& folder) { return input.starts_with(folder); });
}

std::string_view size_in(std::string_view stamp) { return stamp.substr(0, stamp.find(' ')); }

/// Whether a job has yet to leave a line or rows, and so may still change its settings.
bool is_unused(const fs::path& folder) {
  const auto holds_rows = [](const fs::path& file) {
    return file.extension() == ".npy" || file.extension() == ".safetensors";
  };
  std::error_code is_missing;
  return (fs::file_size(folder / Manifest::kName, is_missing) == 0 || is_missing) &&
         files_below(folder, holds_rows).empty();
}

}  // namespace

/// The rows of inputs that this run does not name, since they may have moved.
class Job::Strays {
 public:
  void add(Entry& entry) {
    const Manifest::Stored& rows = entry.rows.value();
    const std::string name = fs::path(entry.input).filename();
    names_and_sizes_.insert(name + '/' + std::string(size_in(rows.stamp)));
    by_content_[name + '/' + (rows.sha256.empty() ? rows.stamp : rows.sha256)].push_back(&entry);
  }

  /// The entry of the same file under another path, if there is one. Among copies, that which has
  /// the output that the item would get.
  Entry* take(Item& item, const std::string& usual_output) {
    const std::string name = fs::path(item.input).filename();
    if (!names_and_sizes_.contains(name + '/' + std::string(size_in(item.stamp)))) return nullptr;
    for (const bool is_by_digest : {false, true}) {
      const auto found =
          by_content_.find(name + '/' + (is_by_digest ? digest_of(item) : item.stamp));
      if (found == by_content_.end()) continue;
      std::vector<Entry*>& alike = found->second;
      auto best = std::ranges::find(alike, usual_output,
                                    [](const Entry* any) { return any->rows.value().output; });
      // Files with the same size and time need not be the same, so there a doubt is a no.
      if (best == alike.end() && (is_by_digest || std::ssize(alike) == 1)) best = alike.begin();
      std::error_code ignored;
      if (best == alike.end() ||
          !(is_gone((*best)->input) || fs::equivalent((*best)->input, item.input, ignored)))
        continue;
      Entry* const entry = *best;
      alike.erase(best);
      return entry;
    }
    return nullptr;
  }

 private:
  std::unordered_set<std::string> names_and_sizes_;
  std::unordered_map<std::string, std::vector<Entry*>> by_content_;
};

Job::Job(const std::string& folder, const Json& settings, std::optional<ArrayFiles> array)
    : folder_(folder),
      settings_(settings),
      extension_('.' + settings["format"].get<std::string>()),
      manifest_(folder_, Manifest::Access::kWrite),
      array_(std::move(array)) {
  if (fs::exists(folder_ / "job.json")) {
    for (const fs::path& draft : files_below(folder_, is_draft)) fs::remove(draft);
  }
  settle();
  manifest_.read();
  if (array_) packed_.emplace(folder_, manifest_);
}

Json Job::settings_in(const fs::path& folder) {
  return Json::parse(std::ifstream(folder / "job.json"), nullptr, false);
}

percepta_precision Job::precision_in(const std::string& folder) {
  const Json settings = settings_in(folder);
  if (!settings.is_object() || is_unused(folder)) return PERCEPTA_PRECISION_AUTO;
  for (const auto& [name, precision] : precisions()) {
    if (settings.value("precision", Json()) == name) return precision;
  }
  return PERCEPTA_PRECISION_AUTO;
}

void Job::settle() const {
  const fs::path path = folder_ / "job.json";
  const Json before = settings_in(folder_);
  const bool is_ours = before.is_object() && before.contains("format_version");
  const auto refuse = [&](const std::string& why) {
    throw Error(PERCEPTA_ERROR_FILE,
                fmt::format("{}: {}, or choose another folder", folder_.string(), why));
  };
  if (is_ours ? is_unused(folder_)
              : manifest_.is_empty() && (!fs::exists(path) || fs::is_empty(path))) {
    Json now{{"format_version", kFormatVersion}};
    now.update(settings_);
    if (!(std::ofstream(path) << now.dump(1, ' ', false, Json::error_handler_t::replace) << '\n'
                              << std::flush))
      cannot_write(path);
    return;
  }
  if (!is_ours) refuse("its job.json is missing, damaged or not Percepta's; restore it");
  if (before["format_version"] != kFormatVersion)
    refuse("a later Percepta began this job; use that");
  if (before.value("fingerprint", Json()) != settings_["fingerprint"] ||
      !agree(before.value("towers", Json::object()), settings_["towers"]))
    refuse(fmt::format("its rows come from another model, {}; use that",
                       to_text(before.value("model", Json()))));
  // These are recorded only if they were given.
  Json options{{"fps", nullptr},
               {"max_frames", nullptr},
               {"track", nullptr},
               {"reduced_decoding", nullptr},
               {"normalize", nullptr}};
  options.update(settings_);
  for (const auto& [key, value] : options.items()) {
    if (key != "model" && key != "towers" && before.value(key, Json()) != value)
      refuse(fmt::format(
          "its rows were made with other options ({} was {}, and is now {}); use the same", key,
          text_of(before.value(key, Json())), text_of(value)));
  }
}

std::string Job::free_name(const std::string& base) {
  std::string candidate = base + extension_;
  while (!taken_.insert(folded(candidate)).second)
    candidate = fmt::format("{}.{}{}", base, ++copies_[folded(base)] + 1, extension_);
  return candidate;
}

bool Job::has_rows_for(Entry& entry, Item& item) {
  if (!entry.rows || item.stamp.empty()) return false;
  Manifest::Stored& rows = *entry.rows;
  std::error_code ignored;
  if (!packed_ && fs::file_size(folder_ / rows.output, ignored) != kHeaderBytes + rows.bytes())
    return false;
  if (item.stamp == rows.stamp) return true;
  if (rows.sha256.empty() || size_in(item.stamp) != size_in(rows.stamp) ||
      digest_of(item) != rows.sha256)
    return false;
  rows.stamp = item.stamp;
  manifest_.touch();
  return true;
}

void Job::mark(Entry& entry, const std::string& error) {
  if (std::exchange(entry.error, error) != error) manifest_.touch();
}

/// Of an input that this run does not name. A drive that comes back makes its rows current again.
void Job::review(Entry& entry) {
  const bool is_file = entry.input != "-" && (!entry.rows || !entry.rows->stamp.empty());
  if (is_file && is_gone(entry.input)) return mark(entry, entry.rows ? "the file is gone" : "");
  Item item{.input = entry.input, .stamp = stamp_of(entry.input)};
  if (!is_file || !entry.rows || item.stamp.empty()) return;
  if (has_rows_for(entry, item)) return mark(entry, "");
  if (entry.error.empty()) mark(entry, "the file or its rows have changed since it was encoded");
}

std::vector<Item> Job::items_for(const std::vector<Input>& inputs,
                                 const std::vector<std::string>& given) {
  std::unordered_set<const Entry*> named;
  std::vector<std::pair<const Input*, Entry*>> distinct;
  for (const Input& input : inputs) {
    Entry& entry = manifest_.entry_of(key_of(input.path));
    if (named.insert(&entry).second) distinct.emplace_back(&input, &entry);
  }
  Strays strays;
  for (Entry& entry : manifest_.entries()) {
    if (entry.rows) taken_.insert(folded(entry.rows->output));
    if (entry.rows && !entry.rows->stamp.empty() && !named.contains(&entry)) strays.add(entry);
  }

  std::vector<Item> items;
  for (const auto& [input, entry] : distinct) {
    Item item{.input = input->path, .stamp = stamp_of(input->path)};
    const std::string name = shortened(as_text(input->name));
    if (Entry* earlier =
            entry->rows || item.stamp.empty() ? nullptr : strays.take(item, name + extension_)) {
      entry->rows = std::exchange(earlier->rows, std::nullopt);
      earlier->error.clear();
      manifest_.touch();
    }
    if (has_rows_for(*entry, item)) {
      mark(*entry, "");
      ++finished_before_;
      continue;
    }
    if (entry->is_current()) mark(*entry, "it has yet to be encoded again");
    item.output =
        array_ ? array_->array : folder_ / (entry->rows ? entry->rows->output : free_name(name));
    item.may_be_skipped = input->is_walked && !entry->rows;
    items.push_back(std::move(item));
  }
  sort_folders(given);
  for (Entry& entry : manifest_.entries()) {
    if (!named.contains(&entry) && !lies_in(entry.input, absent_folders_)) review(entry);
  }
  manifest_.tidy();
  return items;
}

void Job::sort_folders(const std::vector<std::string>& given) {
  for (const std::string& path : given) {
    const std::string folder = fs::path(key_of(path)) / "";
    const bool is_present = std::ranges::any_of(manifest_.entries(), [&](const Entry& entry) {
      return entry.rows && entry.input.starts_with(folder) && !is_gone(entry.input);
    });
    (is_present ? present_folders_ : absent_folders_).push_back(folder);
  }
}

/// A file is deleted for good only if what lay around it is still there.
bool Job::may_prune(const Entry& entry) const {
  std::error_code error;
  if (!is_gone(entry.input) || lies_in(entry.input, present_folders_)) return true;
  return !fs::is_empty(fs::path(entry.input).parent_path(), error) && !error;
}

void Job::keep(const Item& item, const Rows& rows, const Json& description) {
  const fs::path output = item.output;
  Manifest::Stored stored{output.lexically_relative(folder_), item.stamp, item.sha256,
                          rows.values.size(), to_text(description)};
  if (packed_) {
    packed_->append(rows, stored);
  } else {
    std::error_code ignored;  // Writing names the cause.
    fs::create_directories(output.parent_path(), ignored);
    extension_ == ".safetensors" ? rows.save_safetensors(output) : rows.save(output);
  }
  Entry& entry = manifest_.entry_of(key_of(item.input));
  mark(entry, "");
  entry.rows = std::move(stored);
  manifest_.append(entry);
}

void Job::record_error(const Item& item, const std::string& error) {
  Entry& entry = manifest_.entry_of(key_of(item.input));
  if (entry.error == as_text(error)) return;
  if (!entry.error.empty()) manifest_.touch();
  entry.error = as_text(error);
  manifest_.append(entry);
}

void Job::record_skip(const Item& item) { mark(manifest_.entry_of(key_of(item.input)), ""); }

/// Only a file of rows, whatever an edited manifest says. Folders go once they are empty.
void Job::remove_file_of(const Manifest::Stored& rows) const {
  fs::path path = fs::path(rows.output).lexically_normal();
  if (path.extension() == extension_) fs::remove(folder_ / path);
  std::error_code is_not_empty;
  while (!(path = path.parent_path()).empty() && !fs::is_symlink(folder_ / path) &&
         fs::remove(folder_ / path, is_not_empty)) {
  }
}

int64_t Job::finish(bool prunes) {
  int64_t stale = 0;
  for (Entry& entry : manifest_.entries()) {
    if (!entry.is_stale()) continue;
    if (prunes && !may_prune(entry)) continue;
    ++stale;
    if (!prunes) continue;
    if (!packed_) remove_file_of(entry.rows.value());
    entry.rows.reset();
    if (is_gone(entry.input)) entry.error.clear();
    manifest_.touch();
  }
  manifest_.tidy();
  if (!packed_) return stale;
  packed_->compact();
  if (array_->write(manifest_, *packed_, settings_) || !array_->has_list()) return stale;
  if (prunes && stale > 0) {
    array_->remove();
  } else {
    print_error(fmt::format("warning: no input has current rows, so {} is left as it was",
                            array_->array.string()));
  }
  return stale;
}

}  // namespace percepta::cli
