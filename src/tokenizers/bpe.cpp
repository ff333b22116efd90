// Byte-pair encoding (Sennrich et al., 2016).
#include <nlohmann/json.hpp>
#include <queue>
#include <unordered_map>

#include "base/error.h"
#include "tokenizers/unicode.h"
#include "tokenizers/vocabulary.h"

namespace percepta::tokenizers {
namespace {

using nlohmann::json;

/// GPT-2's spelling of bytes: a visible Latin-1 character stands for itself, and the others take
/// the code points from 256 on.
std::vector<std::string> byte_spellings() {
  std::vector<std::string> spellings;
  for (char32_t byte = 0, spare = 256; byte < 256; ++byte) {
    const bool is_visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    spellings.push_back(utf8_of(is_visible ? byte : spare++));
  }
  return spellings;
}

std::pair<std::string, std::string> halves_of(const json& merge) {
  if (merge.is_array()) return {merge.at(0), merge.at(1)};
  const auto& both = merge.get_ref<const std::string&>();
  const size_t space = both.find(' ');
  return {both.substr(0, space), both.substr(space + 1)};
}

class Bpe final : public Vocabulary {
 public:
  Bpe(const json& tokens, const json& merges, Alphabet alphabet, std::string file)
      : alphabet_(alphabet), file_(std::move(file)), ids_(tokens.get<decltype(ids_)>()) {
    merges_.reserve(merges.size());
    int32_t rank = 0;
    for (const json& merge : merges) {
      const auto [left, right] = halves_of(merge);
      merges_[key_of(id_of(left), id_of(right))] = {rank++, id_of(left + right)};
    }
  }

  std::optional<int32_t> find(const std::string& token) const override {
    const auto found = ids_.find(token);
    return found != ids_.end() ? std::optional(found->second) : std::nullopt;
  }

  std::vector<int32_t> encode(std::string_view text) const override {
    return merged(alphabet_ == Alphabet::kBytes ? spell_bytes(text) : spell_characters(text));
  }

 private:
  struct Merge {
    int32_t rank;
    int32_t id;
  };

  static uint64_t key_of(uint32_t left, uint32_t right) { return uint64_t{left} << 32 | right; }

  int32_t id_of(const std::string& token) const {
    if (const std::optional<int32_t> id = find(token)) return *id;
    fail(Fault::kModel, "{}: the vocabulary lacks the token {}; download it again", file_,
         json(token).dump(-1, ' ', false, json::error_handler_t::replace));
  }

  std::vector<int32_t> spell_bytes(std::string_view word) const {
    std::vector<int32_t> ids;
    for (const unsigned char byte : word)
      ids.push_back(id_of(byte_spellings_[byte] + (ids.size() + 1 == word.size() ? "</w>" : "")));
    return ids;
  }

  std::vector<int32_t> spell_characters(std::string_view text) const {
    std::vector<int32_t> ids;
    for (const std::string_view character : characters_of(text)) {
      if (const auto id = find(std::string(character == " " ? kSpaceMark : character))) {
        ids.push_back(*id);
        continue;
      }
      for (const unsigned char byte : character)
        ids.push_back(id_of(fmt::format("<0x{:02X}>", byte)));
    }
    return ids;
  }

  /// Joins the neighbours of the lowest rank, leftmost first, until no pair has a merge.
  std::vector<int32_t> merged(std::vector<int32_t> ids) const {
    constexpr int32_t kGone = -1;
    const int count = static_cast<int>(ids.size());
    std::vector<int> before(count);
    std::vector<int> after(count);
    const auto merge_at = [&](int left) -> const Merge* {
      if (left < 0 || ids[left] == kGone || after[left] == count) return nullptr;
      const auto found = merges_.find(key_of(ids[left], ids[after[left]]));
      return found != merges_.end() ? &found->second : nullptr;
    };
    using RankAndPlace = std::pair<int32_t, int>;
    std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> candidates;
    const auto consider = [&](int left) {
      if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
    };
    for (int i = 0; i < count; ++i) {
      before[i] = i - 1;
      after[i] = i + 1;
      consider(i);
    }
    while (!candidates.empty()) {
      const auto [rank, left] = candidates.top();
      candidates.pop();
      const Merge* const merge = merge_at(left);
      if (merge == nullptr || merge->rank != rank) continue;  // One of the pair has since merged.
      ids[left] = merge->id;
      ids[after[left]] = kGone;
      after[left] = after[after[left]];
      if (after[left] < count) before[after[left]] = left;
      consider(before[left]);
      consider(left);
    }
    std::erase(ids, kGone);
    return ids;
  }

  Alphabet alphabet_;
  std::string file_;
  std::unordered_map<std::string, int32_t> ids_;
  std::unordered_map<uint64_t, Merge> merges_;
  std::vector<std::string> byte_spellings_ = byte_spellings();
};

}  // namespace

std::unique_ptr<Vocabulary> make_bpe(const json& tokens, const json& merges, Alphabet alphabet,
                                     const std::string& file) {
  return std::make_unique<Bpe>(tokens, merges, alphabet, file);
}

}  // namespace percepta::tokenizers
