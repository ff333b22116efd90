#include "store/entry.h"

#include <algorithm>

#include "store/migration.h"

namespace percepta::store {
namespace {

StoredRows rows_in(Json fields) {
  StoredRows rows{
      .output = fields.at("output"),
      .count = fields.at("rows"),
      .width = fields.at("width"),
      .checksum = hex_in(fields, "checksum"),
      .output_stamp = {fields.value("output_stamp", ""), fields.value("output_inode", "")},
      .stamp = {fields.value("stamp", ""), fields.value("inode", "")},
      .sha256 = fields.value("sha256", ""),
      .date = fields.value("date", ""),
      .rules = fields.value("rules", 0),
      .erratum = fields.value("erratum", "")};
  if (fields.contains("offset")) rows.offset = fields["offset"].get<int64_t>();
  for (const Kind kind : kKinds) {
    if (fields.value("kind", "") == name_of(kind)) rows.kind = kind;
  }
  if (rows.rules == 0) upgrade_line(fields, rows);

  constexpr int64_t kMostRows = int64_t{1} << 30;
  constexpr int64_t kWidest = int64_t{1} << 20;
  const fs::path output = fs::path(rows.output).lexically_normal();
  if (output.empty() || output.has_root_path() || *output.begin() == ".." || rows.count < 1 ||
      rows.count > kMostRows || rows.width < 1 || rows.width > kWidest ||
      rows.offset.value_or(0) < 0)
    throw std::out_of_range(rows.output);
  for (const char* key : {"times", "pages", "page_rows"})
    fields.value(key, std::vector<double>());  // This throws unless they are numbers.
  for (const char* key :
       {"input", "input_bytes", "output", "offset", "rows", "width", "checksum", "output_stamp",
        "output_inode", "kind", "stamp", "inode", "sha256", "date", "rules", "erratum"})
    fields.erase(key);
  rows.description = to_text(fields);
  return rows;
}

std::vector<Moment> pages_in(const Json& fields) {
  const auto pages = fields.value("pages", std::vector<int>());
  const auto rows = fields.value("page_rows", std::vector<int64_t>(pages.size(), 1));
  std::vector<Moment> moments;
  for (size_t i = 0; i < std::min(pages.size(), rows.size()); ++i)
    moments.push_back({.rows = std::max<int64_t>(rows[i], 1), .page = pages[i]});
  return moments;
}

/// A clip's frames, or pairs or runs of frames, share its rows and its times equally.
std::vector<Moment> times_in(const Json& fields, int64_t rows, bool is_pooled) {
  const auto times = fields.value("times", std::vector<double>());
  const int64_t count = is_pooled ? rows : std::ssize(fields.value("grids", Json()));
  std::vector<Moment> moments;
  for (int64_t i = 0; i < count && !times.empty() && rows % count == 0; ++i) {
    const int64_t first = i * ceil_div(std::ssize(times), count);
    moments.push_back({rows / count, times[std::min<int64_t>(first, std::ssize(times) - 1)]});
  }
  return moments;
}

void set_unless_empty(Json& fields, const char* key, const std::string& value) {
  if (!value.empty()) fields[key] = value;
}

}  // namespace

std::vector<Moment> StoredRows::moments(bool is_pooled) const {
  const bool may_have_times = kind == Kind::kVideo || kind == Kind::kSound;
  if (count > 1 || may_have_times || description.find("\"pages\"") != std::string::npos) {
    const Json fields = parse_object(description);
    std::vector<Moment> all =
        may_have_times ? times_in(fields, count, is_pooled) : pages_in(fields);
    int64_t left = count;
    for (const Moment& moment : all) left -= std::clamp<int64_t>(moment.rows, 1, count + 1);
    if (left == 0) return all;
  }
  return {{count}};
}

double StoredRows::seconds() const {
  if (kind != Kind::kVideo && kind != Kind::kSound) return 0;
  const Json seconds = parse_object(description).value("seconds", Json());
  return seconds.is_number() ? seconds.get<double>() : 0;
}

std::string line_of(const Entry& entry) {
  Json line = input_json(entry.input);
  set_unless_empty(line, "error", entry.error);
  set_unless_empty(line, "failed_content", entry.failed_content);
  if (const auto& rows = entry.rows) {
    // Rows that are not current go under "stale", where no reader takes them for results.
    Json& fields = entry.error.empty() ? line : line["stale"];
    fields["output"] = rows->output;
    if (rows->offset) fields["offset"] = *rows->offset;
    fields["rows"] = rows->count;
    fields["width"] = rows->width;
    if (rows->kind) fields["kind"] = name_of(*rows->kind);
    fields.update(parse_object(rows->description));
    fields["stamp"] = rows->stamp.size_and_time;
    set_unless_empty(fields, "inode", rows->stamp.inode);
    set_unless_empty(fields, "sha256", rows->sha256);
    set_unless_empty(fields, "date", rows->date);
    fields["rules"] = rows->rules;
    set_unless_empty(fields, "erratum", rows->erratum);
    if (rows->checksum) fields["checksum"] = to_hex(*rows->checksum);
    set_unless_empty(fields, "output_stamp", rows->output_stamp.size_and_time);
    set_unless_empty(fields, "output_inode", rows->output_stamp.inode);
  }
  return to_text(line) + '\n';
}

void apply_line(const Json& line, Entry& entry) {
  entry.error = line.value("error", "");
  entry.failed_content = line.value("failed_content", "");
  if (!line.contains("error")) entry.rows = rows_in(line);
  if (line.contains("stale")) entry.rows = rows_in(line["stale"]);
}

}  // namespace percepta::store
