#include "tokenizers/bpe_file.h"

#include <array>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/error.h"

namespace percepta::tokenizers {
namespace {

using nlohmann::json;

uint32_t append(BpeFile& to, std::string_view text) {
  to.bytes += text;
  return static_cast<uint32_t>(to.bytes.size() - text.size());
}

void add_merge(BpeFile& to, std::string_view left, std::string_view right) {
  const uint32_t start = append(to, left);
  append(to, right);
  to.merges.push_back({start, static_cast<uint32_t>(left.size()),
                       static_cast<uint32_t>(left.size() + right.size())});
}

/// A merge may be one string, with a space between its halves.
void add_merge(BpeFile& to, std::string_view both) {
  const size_t space = both.find(' ');
  add_merge(to, both.substr(0, space), both.substr(space + 1));
}

/// Takes what it needs from the parser's events, by the keys that lead to each value.
class Collector final : public nlohmann::json_sax<json> {
 public:
  /// A vocab.json `is_bare`: it has only what a tokenizer.json has under model.vocab.
  Collector(bool is_bare, const std::string& file)
      : file_(file), depth_(is_bare ? 2 : 0), keys_{"", is_bare ? "model" : "", "vocab"} {}

  BpeFile collect(std::string_view text) && {
    json::sax_parse(text, this);
    if (found_.tokens.empty()) refuse();
    return std::move(found_);
  }

  bool start_object(size_t /*size*/) override {
    if (depth_ == 2 && is_in_added_tokens()) found_.added_tokens.emplace_back();
    return descend();
  }
  bool start_array(size_t /*size*/) override {
    halves_ = 0;
    return descend();
  }
  bool end_object() override { return ascend(); }
  bool end_array() override {
    if (depth_ == 4 && is_in_model("merges") && halves_ != 2) refuse();
    return ascend();
  }
  bool key(std::string& name) override {
    if (depth_ < keys_.size()) keys_[depth_] = name;
    return true;
  }

  bool string(std::string& value) override {
    if (depth_ == 4 && is_in_model("merges")) {
      if (++halves_ == 2) add_merge(found_, left_, value);
      left_ = value;
    } else if (depth_ == 3 && is_in_model("merges")) {
      add_merge(found_, value);
    } else if (is_of_added_token("content")) {
      found_.added_tokens.back().content = value;
    }
    return true;
  }
  bool number_unsigned(uint64_t value) override {
    const bool is_token = depth_ == 3 && is_in_model("vocab");
    if (!is_token && !is_of_added_token("id")) return true;
    if (value > INT32_MAX) refuse();
    const auto id = static_cast<int32_t>(value);
    if (is_token) {
      found_.tokens.push_back(
          {append(found_, keys_[3]), static_cast<uint32_t>(keys_[3].size()), id});
    } else {
      found_.added_tokens.back().id = id;
    }
    return true;
  }
  bool boolean(bool value) override {
    if (is_of_added_token("normalized")) found_.added_tokens.back().is_normalized = value;
    return true;
  }
  bool null() override { return true; }
  /// Only a negative number comes here, and it is then out of range for an id.
  bool number_integer(int64_t value) override {
    return number_unsigned(static_cast<uint64_t>(value));
  }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool binary(json::binary_t& /*value*/) override { return true; }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const json::exception& error) override {
    const std::string_view what = error.what();
    fail(Fault::kModel, "{}: not valid JSON in UTF-8: {}", file_, what.substr(what.find(' ') + 1));
  }

 private:
  bool descend() {
    if (++depth_ < keys_.size()) keys_[depth_].clear();
    return true;
  }
  bool ascend() {
    --depth_;
    return true;
  }
  bool is_in_model(std::string_view member) const {
    return keys_[1] == "model" && keys_[2] == member;
  }
  bool is_in_added_tokens() const { return keys_[1] == "added_tokens"; }
  bool is_of_added_token(std::string_view member) const {
    return depth_ == 3 && is_in_added_tokens() && keys_[3] == member &&
           !found_.added_tokens.empty();
  }
  [[noreturn]] void refuse() const {
    fail(Fault::kModel, "{}: this is not a vocabulary for BPE; download it again", file_);
  }

  const std::string& file_;
  size_t depth_;
  std::array<std::string, 4> keys_;  ///< The last key at each depth.
  std::string left_;
  int halves_ = 0;
  BpeFile found_;
};

void require_small(size_t bytes, const std::string& file) {
  if (bytes > INT32_MAX)
    fail(Fault::kModel, "{}: no vocabulary is this large; download it again", file);
}

}  // namespace

BpeFile BpeFile::from_json(std::string_view text, const std::string& file) {
  require_small(text.size(), file);
  return Collector(false, file).collect(text);
}

BpeFile BpeFile::from_lists(std::string_view vocabulary, std::string_view merges,
                            const std::string& file) {
  require_small(vocabulary.size() + merges.size(), file);
  BpeFile found = Collector(true, file).collect(vocabulary);
  std::istringstream lines{std::string(merges)};
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    const bool is_heading = found.merges.empty() && line.find("#version") != std::string::npos;
    if (!line.empty() && !is_heading) add_merge(found, line);
  }
  return found;
}

}  // namespace percepta::tokenizers
