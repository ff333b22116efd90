#include "server/json_body.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "server/message.h"

namespace percepta::server {
namespace {

/// Builds the tree, and bounds it as it grows, since a tree takes many times the bytes of its text.
/// The library's own way to do that, a callback, takes quadratic time on a list of objects.
class BoundedBuilder final : public nlohmann::json_sax<Json> {
 public:
  explicit BoundedBuilder(Json& root) : root_(root) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return add(Json::object()); }
  bool start_array(size_t /*size*/) override { return add(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  /// An object finds a member by comparing it with each of its names.
  bool key(std::string& name) override {
    constexpr size_t kMostMembers = 64;
    constexpr size_t kLongestName = 100;
    if (open_.back()->size() == kMostMembers || name.size() > kLongestName)
      refuse("the body", "one of its objects has too many fields, or too long a name for one");
    if (open_.back()->contains(name)) refuse(name, "the field is given twice");
    name_ = name;
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& error) override {
    constexpr int kNumberOverflow = 406;
    refuse("the body", error.id == kNumberOverflow
                           ? "it has a number that is out of range"
                           : fmt::format("it is not JSON in UTF-8, at byte {}", position));
  }

 private:
  bool add(Json value) {
    constexpr size_t kDeepest = 16;
    if (open_.size() > kDeepest) refuse("the body", "its JSON nests too deeply");
    if (++count_ > 32 * kMostInputs) {
      throw Refusal(kTooLarge, fmt::format("the body has too many values; send at most {} inputs, "
                                           "and no token ids ({})",
                                           kMostInputs, kCureForTokenIds));
    }
    Json* place = &root_;
    if (!open_.empty() && open_.back()->is_array()) place = &open_.back()->emplace_back();
    if (!open_.empty() && open_.back()->is_object()) {
      // The names are constant, so a growing object would copy its values rather than move them.
      auto& members = open_.back()->get_ref<Json::object_t&>();
      if (members.size() == members.capacity()) grow(members);
      place = &members[name_];
    }
    *place = std::move(value);
    if (place->is_structured()) open_.push_back(place);
    return true;
  }

  static void grow(Json::object_t& members) {
    Json::object_t larger;
    larger.reserve(2 * members.size() + 1);
    for (auto& [name, value] : members) larger.emplace_back(name, std::move(value));
    members.swap(larger);
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  Json& root_;
  std::vector<Json*> open_;  ///< The lists and objects that have not ended, innermost last.
  std::string name_;
  size_t count_ = 0;
};

}  // namespace

void refuse(const std::string& name, std::string_view why) {
  throw Refusal(kBadRequest, fmt::format("{}: {}", name, why));
}

Json parse_body(std::string_view body) {
  Json root;
  BoundedBuilder builder(root);
  Json::sax_parse(body, &builder);
  return root;
}

const Json& member(const Json& object, const char* key) {
  static const Json kAbsent;
  return object.contains(key) ? object[key] : kAbsent;
}

std::string_view string_in(const Json& value, const std::string& name) {
  if (!value.is_string()) refuse(name, "it must be a string");
  return value.get_ref<const std::string&>();
}

std::string_view choice_of(const Json& body, const char* key,
                           const std::vector<std::string_view>& choices) {
  if (member(body, key).is_null()) return {};
  const std::string_view chosen = string_in(body[key], key);
  if (std::ranges::count(choices, chosen) == 0)
    refuse(key, fmt::format("it must be {}", fmt::join(choices, " or ")));
  return chosen;
}

bool flag_of(const Json& body, const char* key, bool fallback) {
  const Json& value = member(body, key);
  if (!value.is_null() && !value.is_boolean()) refuse(key, "it must be true or false");
  return value.is_null() ? fallback : value.get<bool>();
}

void require_known_members(const Json& object, const std::string& name,
                           const std::vector<std::string_view>& known) {
  if (!object.is_object()) refuse(name, "it must be an object");
  for (const auto& field : object.items()) {
    if (field.value().is_null() || std::ranges::count(known, field.key()) > 0) continue;
    refuse(field.key(),
           fmt::format("there is no such field; {} may have {}", name, fmt::join(known, ", ")));
  }
}

}  // namespace percepta::server
