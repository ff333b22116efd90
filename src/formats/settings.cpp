#include "formats/settings.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "formats/impostor.h"

namespace percepta::formats {
namespace {

using nlohmann::json;

const json* child_of(const json& parent, std::string_view name) {
  if (parent.is_object()) {
    const auto member = parent.find(name);
    return member != parent.end() ? &*member : nullptr;
  }
  size_t index = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), index);
  const bool is_index = error == std::errc() && end == name.data() + name.size();
  return parent.is_array() && is_index && index < parent.size() ? &parent[index] : nullptr;
}

/// GGUF keys hold their dots themselves, where JSON nests objects.
const json* descend(const json& parent, std::string_view path) {
  constexpr size_t kLongestLevel = 256;
  if (const json* whole = child_of(parent, path)) return whole;
  for (size_t dot = path.find('.'); dot < kLongestLevel; dot = path.find('.', dot + 1)) {
    if (const json* head = child_of(parent, path.substr(0, dot)))
      return descend(*head, path.substr(dot + 1));
  }
  return nullptr;
}

bool is_integer_in(double value, int lowest, int highest) {
  return value >= lowest && value <= highest && value == std::floor(value);
}

bool nests_within(const json& value, int depth) {
  return value.is_primitive() ||
         (depth > 0 && std::all_of(value.begin(), value.end(), [&](const json& item) {
            return nests_within(item, depth - 1);
          }));
}

bool flatten(const json& value, int depth, std::vector<double>& numbers) {
  if (value.is_number()) {
    numbers.push_back(value.get<double>());
    return std::isfinite(numbers.back());
  }
  return value.is_array() && depth > 0 &&
         std::all_of(value.begin(), value.end(),
                     [&](const json& item) { return flatten(item, depth - 1, numbers); });
}

/// An object counts only as present, since its members are logged when they are read. Every number
/// becomes a double, since JSON does not tell 1 from 1.0.
json as_logged(const json& value) {
  if (value.is_object()) return json::object();
  if (value.is_number()) return value.get<double>();
  if (!value.is_array()) return value;
  json items = json::array();
  for (const json& item : value) items.push_back(as_logged(item));
  return items;
}

/// Python writes Infinity and NaN bare, which JSON does not allow. As strings they are harmless
/// under a key that is not read, and refused under one that needs a number.
std::string with_non_numbers_quoted(std::string_view text) {
  std::string quoted;
  size_t copied = 0;
  bool is_in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') is_in_string = !is_in_string;
    if (is_in_string) {
      if (text[at] == '\\') ++at;
      continue;
    }
    for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
      if (text[at] != word.front() || !text.substr(at).starts_with(word)) continue;
      quoted.append(text.substr(copied, at - copied)).append("\"").append(word).append("\"");
      copied = at + word.size();
      at = copied - 1;
      break;
    }
  }
  return quoted.append(text.substr(copied));
}

}  // namespace

void SettingsLog::start() { values_ = std::make_shared<json>(json::object()); }

std::string SettingsLog::finish() {
  return std::exchange(values_, nullptr)->dump(-1, ' ', false, json::error_handler_t::replace);
}

Settings::Settings(json values, std::string file)
    : values_(std::make_shared<const json>(std::move(values))), file_(std::move(file)) {}

Settings Settings::empty(std::string file) { return {json::object(), std::move(file)}; }

Settings Settings::from_json(std::string_view text, const std::string& file) {
  return {parse_json(text, file), file};
}

json parse_json(std::string_view text, const std::string& file) {
  constexpr int kDeepest = 64;  // Printing and copying recurse.
  try {
    // Checked afterwards, since a callback makes the parser quadratic.
    json values = json::parse(with_non_numbers_quoted(text));
    if (!nests_within(values, kDeepest))
      fail(Fault::kModel, "{}: the JSON nests too deeply; it is damaged", file);
    return values;
  } catch (const json::exception& error) {
    const std::string_view what = error.what();
    fail(Fault::kModel, "{}: not valid JSON in UTF-8: {}", file, what.substr(what.find(' ') + 1));
  }
}

Settings Settings::from_json_file(const File& file, MetadataLimit limit) {
  refuse_impostor(file);
  if (file.size() > limit.bytes) limit.refuse(file.path());
  std::string text(file.size(), '\0');
  file.read_at(0, std::ssize(text), text.data());
  return from_json(text, file.path().string());
}

std::string Settings::to_json() const {
  const json* section =
      prefix_.empty() ? values_.get() : descend(*values_, prefix_.substr(0, prefix_.size() - 1));
  return section != nullptr ? section->dump(-1, ' ', false, json::error_handler_t::replace) : "{}";
}

Settings Settings::section(std::string_view key) const {
  Settings inner = *this;
  inner.prefix_ += std::string(key) + '.';
  inner.logged_prefix_ += std::string(key) + '.';
  return inner;
}

Settings Settings::noting_reads() const {
  Settings copy = *this;
  copy.asked_ = std::make_shared<std::set<std::string>>();
  return copy;
}

Settings Settings::logged_to(std::shared_ptr<SettingsLog> log, std::string_view name) const {
  Settings copy = *this;
  copy.log_ = std::move(log);
  copy.logged_prefix_ = std::string(name) + '.';
  return copy;
}

void Settings::log_value(std::string_view key, const json& value) const {
  if (!log_ || !log_->values_) return;
  json& logged = (*log_->values_)[logged_prefix_ + std::string(key)];
  if (logged.is_null()) logged = as_logged(value);
}

template <class T>
T Settings::use_fallback(std::string_view key, T fallback) const {
  log_value(key, fallback);
  return fallback;
}

void Settings::ignore(std::string_view key) const {
  if (asked_) asked_->insert(prefix_ + std::string(key));
}

void Settings::assume(std::string_view key, std::string_view value) const {
  const json* stored = descend(*values_, prefix_ + std::string(key));
  if (stored != nullptr && *stored == json::parse(value)) ignore(key);
}

bool Settings::is_unread(std::string_view key) const {
  const std::string path = prefix_ + std::string(key);
  const json* stored = descend(*values_, path);
  return stored != nullptr && !stored->is_null() && !asked_->contains(path);
}

std::vector<std::string> Settings::unread_keys() const {
  std::vector<std::string> unread;
  for (const auto& [key, value] : values_->items()) {
    const auto part = asked_->lower_bound(key + '.');
    if (!asked_->contains(key) && (part == asked_->end() || !part->starts_with(key + '.')))
      unread.push_back(key);
  }
  return unread;
}

const json* Settings::find(std::string_view key) const {
  static const json kAbsent;
  ignore(key);
  const json* value = descend(*values_, prefix_ + std::string(key));
  log_value(key, value != nullptr ? *value : kAbsent);
  return value == nullptr || value->is_null() ? nullptr : value;
}

void Settings::reject(std::string_view key, std::string_view why) const {
  constexpr size_t kLongest = 60;
  const json* value = find(key);
  std::string shown =
      value != nullptr ? value->dump(-1, ' ', true, json::error_handler_t::replace) : "missing";
  if (shown.size() > kLongest) shown = shown.substr(0, kLongest) + "...";
  fail(Fault::kModel, "{}: {}{} is {}, but {}", file_, prefix_, key, shown, why);
}

bool Settings::has(std::string_view key) const { return find(key) != nullptr; }

bool Settings::has_number(std::string_view key) const { return has(key) && find(key)->is_number(); }

std::vector<std::string> Settings::keys(std::string_view key) const {
  const json* value = find(key);
  if (value == nullptr || value->is_primitive()) reject(key, "it must be an object or a list");
  std::vector<std::string> names;
  for (const auto& member : value->items()) names.push_back(member.key());
  return names;
}

int Settings::integer(std::string_view key, int lowest, int highest,
                      std::optional<int> fallback) const {
  const json* value = find(key);
  if (value == nullptr && fallback) return use_fallback(key, *fallback);
  if (!has_number(key) || !is_integer_in(value->get<double>(), lowest, highest)) {
    reject(key, fmt::format("it must be a whole number from {} to {}", lowest, highest));
  }
  return static_cast<int>(value->get<double>());
}

int Settings::count(std::string_view key, std::optional<int> fallback) const {
  return integer(key, 1, kMaxCount, fallback);
}

double Settings::real(std::string_view key, std::optional<double> fallback) const {
  if (!has(key) && fallback) return use_fallback(key, *fallback);
  const double value = has_number(key) ? find(key)->get<double>() : 0;
  if (!std::isfinite(value) || value <= 0) reject(key, "it must be a positive number");
  return value;
}

bool Settings::flag(std::string_view key, bool fallback) const {
  const json* value = find(key);
  if (value == nullptr) return use_fallback(key, fallback);
  if (!value->is_boolean()) reject(key, "it must be true or false");
  return value->get<bool>();
}

std::string Settings::text(std::string_view key, std::optional<std::string_view> fallback) const {
  const json* value = find(key);
  if (value == nullptr && fallback) return use_fallback(key, std::string(*fallback));
  if (value == nullptr || !value->is_string()) reject(key, "it must be text");
  return value->get<std::string>();
}

std::vector<double> Settings::reals(std::string_view key) const {
  std::vector<double> numbers;
  if (!has(key) || !flatten(*find(key), 2, numbers)) reject(key, "it must be a list of numbers");
  return numbers;
}

std::vector<int> Settings::integers(std::string_view key, int lowest, int highest) const {
  std::vector<int> numbers;
  for (const double number : reals(key)) {
    if (!is_integer_in(number, lowest, highest)) {
      reject(key, fmt::format("it must hold whole numbers from {} to {}", lowest, highest));
    }
    numbers.push_back(static_cast<int>(number));
  }
  return numbers;
}

}  // namespace percepta::formats
