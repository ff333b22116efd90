// Byte-pair encoding (Sennrich et al., 2016).
#include <bit>
#include <nlohmann/json.hpp>
#include <queue>
#include <utility>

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

/// An index into a list, by open addressing. A map of nodes takes several times as long to fill.
class HashIndex {
 public:
  explicit HashIndex(size_t items) : slots_(std::bit_ceil(2 * items + 1), kEmpty) {}

  /// An item takes the place of an earlier one that `is_same`.
  template <class IsSame>
  void put(uint64_t hash, size_t item, const IsSame& is_same) {
    slots_[slot_of(hash, is_same)] = static_cast<int32_t>(item);
  }
  template <class IsSame>
  std::optional<int32_t> find(uint64_t hash, const IsSame& is_same) const {
    const int32_t item = slots_[slot_of(hash, is_same)];
    return item != kEmpty ? std::optional(item) : std::nullopt;
  }

 private:
  static constexpr int32_t kEmpty = -1;

  template <class IsSame>
  size_t slot_of(uint64_t hash, const IsSame& is_same) const {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    size_t slot = (hash * kGoldenRatio >> 32U) & (slots_.size() - 1);
    while (slots_[slot] != kEmpty && !is_same(slots_[slot]))
      slot = (slot + 1) & (slots_.size() - 1);
    return slot;
  }

  std::vector<int32_t> slots_;
};

class Bpe final : public Vocabulary {
 public:
  Bpe(BpeFile listed, Alphabet alphabet, std::string file)
      : alphabet_(alphabet),
        file_(std::move(file)),
        listed_(std::move(listed)),
        token_index_(listed_.tokens.size()),
        merge_index_(listed_.merges.size()) {
    for (size_t index = 0; index < listed_.tokens.size(); ++index) {
      const std::string_view text = text_of(index);
      token_index_.put(kHash(text), index, [&](int32_t other) { return text_of(other) == text; });
    }
    merges_.reserve(listed_.merges.size());
    for (const auto [start, left_size, size] : std::exchange(listed_.merges, {})) {
      const std::string_view both = listed_.text_at(start, size);
      const uint64_t key = key_of(id_of(both.substr(0, left_size)), id_of(both.substr(left_size)));
      merges_.push_back({key, static_cast<int32_t>(merges_.size()), id_of(both)});
      merge_index_.put(key, merges_.size() - 1,
                       [&](int32_t other) { return merges_[other].key == key; });
    }
  }

  std::optional<int32_t> find(std::string_view token) const override {
    const auto found =
        token_index_.find(kHash(token), [&](int32_t other) { return text_of(other) == token; });
    return found ? std::optional(listed_.tokens[*found].id) : std::nullopt;
  }

  std::vector<int32_t> encode(std::string_view text) const override {
    return merged(alphabet_ == Alphabet::kBytes ? spell_bytes(text) : spell_characters(text));
  }

 private:
  static constexpr std::hash<std::string_view> kHash{};

  struct Merge {
    uint64_t key;
    int32_t rank;
    int32_t id;
  };

  static uint64_t key_of(uint32_t left, uint32_t right) { return uint64_t{left} << 32 | right; }

  std::string_view text_of(size_t index) const {
    return listed_.text_at(listed_.tokens[index].start, listed_.tokens[index].size);
  }

  int32_t id_of(std::string_view token) const {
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
      if (const auto id = find(character == " " ? kSpaceMark : character)) {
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
      const uint64_t key = key_of(ids[left], ids[after[left]]);
      const auto found =
          merge_index_.find(key, [&](int32_t other) { return merges_[other].key == key; });
      return found ? &merges_[*found] : nullptr;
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
  BpeFile listed_;
  HashIndex token_index_;
  std::vector<Merge> merges_;
  HashIndex merge_index_;
  std::vector<std::string> byte_spellings_ = byte_spellings();
};

}  // namespace

std::unique_ptr<Vocabulary> make_bpe(BpeFile listed, Alphabet alphabet, const std::string& file) {
  return std::make_unique<Bpe>(std::move(listed), alphabet, file);
}

}  // namespace percepta::tokenizers
