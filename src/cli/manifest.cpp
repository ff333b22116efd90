#include "cli/manifest.h"

#include <fmt/format.h>

#include <fstream>

namespace percepta::cli {
namespace {

namespace fs = std::filesystem;

Manifest::Stored stored_of(Json fields) {
  Manifest::Stored stored{fields.at("output"), fields.value("stamp", ""),
                          fields.value("sha256", ""),
                          fields.value("rows", uint64_t{0}) * fields.value("width", uint64_t{0})};
  if (fields.contains("offset")) stored.offset = fields["offset"];
  const fs::path output = fs::path(stored.output).lexically_normal();
  if (output.is_absolute() || output.native().starts_with("../"))
    throw std::out_of_range(stored.output);
  for (const char* key : {"input", "input_bytes", "output", "offset", "stamp", "sha256"})
    fields.erase(key);
  stored.description = to_text(fields);
  return stored;
}

/// Rows that are not current go under "stale", where no reader takes them for results.
std::string line_of(const Manifest::Entry& entry) {
  Json line = input_json(entry.input);
  if (!entry.error.empty()) line["error"] = entry.error;
  if (const auto& rows = entry.rows) {
    Json& fields = entry.error.empty() ? line : line["stale"];
    fields.update({{"output", rows->output}, {"stamp", rows->stamp}});
    if (rows->offset) fields["offset"] = *rows->offset;
    if (!rows->sha256.empty()) fields["sha256"] = rows->sha256;
    fields.update(Json::parse(rows->description));
  }
  return to_text(line) + '\n';
}

}  // namespace

std::string as_text(const std::string& bytes) { return Json::parse(to_text(bytes)); }

Json input_json(const std::string& path) {
  Json line{{"input", path}};
  if (as_text(path) != path)
    line["input_bytes"] = std::vector<unsigned char>(path.begin(), path.end());
  return line;
}

std::string input_in(const Json& line) {
  const auto bytes = line.value("input_bytes", std::vector<unsigned char>());
  return bytes.empty() ? line.at("input").get<std::string>()
                       : std::string(bytes.begin(), bytes.end());
}

Manifest::Manifest(const fs::path& folder, Access access) : path_(folder / kName) {
  if (access == Access::kRead) return;
  std::error_code ignored;  // Opening the manifest names the cause.
  fs::create_directories(folder, ignored);
  streams_.push_back(open_locked(path_, "ae"));
}

Stream Manifest::open_locked(const fs::path& path, const char* mode) const {
  Stream stream(path, mode);
  if (!stream.try_lock()) {
    throw Error(
        PERCEPTA_ERROR_FILE,
        fmt::format("{}: another run is writing there; wait for it, or choose another folder",
                    path_.parent_path().string()));
  }
  return stream;
}

Manifest::Entry& Manifest::entry_of(const std::string& input) {
  Entry*& entry = by_input_[input];
  if (entry == nullptr) entry = &entries_.emplace_back(Entry{input});
  return *entry;
}

void Manifest::read_line(const Json& line) {
  Entry& entry = entry_of(input_in(line));
  if (entry.rows || !entry.error.empty()) touch();
  entry.error = line.value("error", "");
  if (!line.contains("error")) entry.rows = stored_of(line);
  if (line.contains("stale")) entry.rows = stored_of(line["stale"]);
}

void Manifest::read() {
  std::ifstream file(path_);
  int64_t number = 1;
  for (std::string text; std::getline(file, text); ++number) {
    const Json line = Json::parse(text, nullptr, false);
    // A kill may cut the last line short, and an editor may leave its end off.
    if (file.eof()) touch();
    if ((file.eof() && line.is_discarded()) || text.find_first_not_of(" \t\r") == std::string::npos)
      continue;
    try {
      read_line(line);
    } catch (const std::exception&) {
      throw Error(
          PERCEPTA_ERROR_FILE,
          fmt::format("{}: line {} is damaged; remove it, and its input will be encoded again",
                      path_.string(), number));
    }
  }
}

void Manifest::append(const Entry& entry) { streams_.back().write(line_of(entry)); }

void Manifest::tidy() {
  if (is_tidy_) return;
  Stream stream = open_locked(path_.parent_path() / ".percepta-manifest.tmp", "we");
  for (const Entry& entry : entries_) {
    if (entry.rows || !entry.error.empty()) stream.buffer(line_of(entry));
  }
  stream.sync();
  stream.rename(path_);
  streams_.push_back(std::move(stream));
  is_tidy_ = true;
}

}  // namespace percepta::cli
