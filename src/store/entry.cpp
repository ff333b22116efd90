#include "store/entry.h"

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
  fields.value("times", std::vector<double>());  // This throws unless they are numbers.
  for (const char* key :
       {"input", "input_bytes", "output", "offset", "rows", "width", "checksum", "output_stamp",
        "output_inode", "kind", "stamp", "inode", "sha256", "rules", "erratum"})
    fields.erase(key);
  rows.description = to_text(fields);
  return rows;
}

void set_unless_empty(Json& fields, const char* key, const std::string& value) {
  if (!value.empty()) fields[key] = value;
}

}  // namespace

std::vector<double> StoredRows::times() const {
  if (kind != Kind::kVideo && kind != Kind::kSound) return {};
  return parse_object(description).value("times", std::vector<double>());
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
