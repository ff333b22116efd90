#include "cli/job.h"

#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>

namespace percepta::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kFormatVersion = 1;

[[noreturn]] void cannot_write(const fs::path& path) {
  throw std::system_error(errno, std::generic_category(), path.string() + ": cannot write it");
}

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

/// With U+FFFD for what is not UTF-8.
std::string as_text(const std::string& bytes) { return Json::parse(to_text(bytes)); }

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

/// Those that a killed run was writing.
void remove_drafts(const fs::path& folder) {
  std::vector<fs::path> drafts;
  for (const fs::path& path :
       fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    if (path.filename().native().starts_with(".percepta-") && path.extension() == ".tmp")
      drafts.push_back(path);
  }
  for (const fs::path& draft : drafts) fs::remove(draft);
}

}  // namespace

Job::Job(const std::string& folder, const Json& settings)
    : folder_(folder),
      manifest_path_(folder_ / "manifest.jsonl"),
      extension_('.' + settings["format"].get<std::string>()),
      manifest_(nullptr, std::fclose) {
  std::error_code ignored;  // Opening the manifest names the cause.
  fs::create_directories(folder_, ignored);
  manifest_.reset(std::fopen(manifest_path_.c_str(), "ae"));
  if (!manifest_) cannot_write(manifest_path_);
  if (::flock(::fileno(manifest_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw Error(
        PERCEPTA_ERROR_FILE,
        fmt::format("{}: another run is writing there; wait for it, or choose another folder",
                    folder));
  if (fs::exists(folder_ / "job.json")) remove_drafts(folder_);
  settle(settings);
  read_manifest();
}

void Job::settle(const Json& settings) const {
  const fs::path path = folder_ / "job.json";
  const Json before = Json::parse(std::ifstream(path), nullptr, false);
  const bool is_ours = before.is_object() && before.contains("format_version");
  const auto refuse = [&](const std::string& why) {
    throw Error(PERCEPTA_ERROR_FILE,
                fmt::format("{}: {}, or choose another folder", folder_.string(), why));
  };
  if (fs::file_size(manifest_path_) == 0 && (is_ours || !fs::exists(path) || fs::is_empty(path))) {
    Json now{{"format_version", kFormatVersion}};
    now.update(settings);
    if (!(std::ofstream(path) << now.dump(1, ' ', false, Json::error_handler_t::replace) << '\n'
                              << std::flush))
      cannot_write(path);
    return;
  }
  if (!is_ours) refuse("its job.json is missing, damaged or not Percepta's; restore it");
  if (before["format_version"] != kFormatVersion)
    refuse("a later Percepta began this job; use that");
  if (before.value("fingerprint", Json()) != settings["fingerprint"] ||
      !agree(before.value("towers", Json::object()), settings["towers"]))
    refuse(fmt::format("its rows come from another model, {}; use that",
                       to_text(before.value("model", Json()))));
  for (const auto& [key, value] : settings.items()) {
    if (key != "model" && key != "towers" && before.value(key, Json()) != value)
      refuse(fmt::format(
          "its rows were made with other options ({} was {}, and is now {}); use the same", key,
          to_text(before.value(key, Json())), to_text(value)));
  }
}

void Job::read_manifest() {
  std::ifstream file(manifest_path_);
  int64_t number = 1;
  off_t whole = 0;
  for (std::string line; std::getline(file, line); ++number) {
    const Json entry = Json::parse(line, nullptr, false);
    if (file.eof()) {
      // A kill may cut the last line short, and an editor may leave its end off.
      if (entry.is_discarded() ? ::truncate(manifest_path_.c_str(), whole) != 0
                               : std::fputc('\n', manifest_.get()) == EOF)
        cannot_write(manifest_path_);
      if (entry.is_discarded()) return;
    }
    whole += std::ssize(line) + 1;
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    try {
      const auto bytes = entry.value("input_bytes", std::vector<unsigned char>());
      Entry& known = entries_[bytes.empty() ? entry.at("input").get<std::string>()
                                            : std::string(bytes.begin(), bytes.end())];
      known.stamp = entry.value("stamp", "");
      if (entry.contains("error")) continue;
      known.output = entry.at("output");
      if (fs::path(known.output).is_absolute() ||
          fs::path(known.output).lexically_normal().native().starts_with("../"))
        throw std::out_of_range(known.output);
      taken_.insert(folded(known.output));
    } catch (const std::exception&) {
      throw Error(
          PERCEPTA_ERROR_FILE,
          fmt::format("{}: line {} is damaged; remove it, and its input will be encoded again",
                      manifest_path_.string(), number));
    }
  }
}

std::string Job::free_name(const std::string& name) {
  const std::string base = shortened(as_text(name));
  std::string candidate = base + extension_;
  while (!taken_.insert(folded(candidate)).second)
    candidate = fmt::format("{}.{}{}", base, ++copies_[folded(base)] + 1, extension_);
  return candidate;
}

std::vector<Item> Job::items_for(const std::vector<Input>& inputs) {
  std::vector<Item> items;
  for (const auto& [path, name] : inputs) {
    Entry& entry = entries_[key_of(path)];
    if (std::exchange(entry.is_planned, true)) continue;
    if (entry.output.empty()) entry.output = free_name(name);
    Item item{path, folder_ / entry.output, stamp_of(path)};
    if (!item.stamp.empty() && item.stamp == entry.stamp && fs::exists(item.output)) {
      ++finished_before_;
    } else {
      items.push_back(std::move(item));
    }
  }
  return items;
}

void Job::record(const Item& item, const Json& result) {
  const std::string key = key_of(item.input);
  Json line{{"input", key}};
  if (as_text(key) != key) line["input_bytes"] = std::vector<unsigned char>(key.begin(), key.end());
  if (!result.contains("error"))
    line.update({{"output", entries_.at(key).output}, {"stamp", item.stamp}});
  line.update(result);
  if (std::fputs((to_text(line) + '\n').c_str(), manifest_.get()) == EOF ||
      std::fflush(manifest_.get()) != 0)
    cannot_write(manifest_path_);
}

}  // namespace percepta::cli
