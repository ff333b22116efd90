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
    // Merges are indexed by their text. Looking up their tokens here would take several times as
    // long, and a text needs few of them.
    for (size_t rank = 0; rank < listed_.merges.size(); ++rank) {
      const Pair pair = pair_of(rank);
      merge_index_.put(pair.hash(), rank, [&](int32_t other) { return pair_of(other) == pair; });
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

  /// Two symbols that lie side by side.
  struct Pair {
    size_t left_size;
    std::string_view both;

    uint64_t hash() const { return kHash(both) + left_size; }
    bool operator==(const Pair&) const = default;
  };

  /// A text in the vocabulary's spelling, cut into its smallest symbols.
  struct Spelling {
    std::string text;
    std::vector<size_t> starts{0};  ///< The last is the end of the text.

    void add(std::string_view symbol) { starts.push_back(text.append(symbol).size()); }
    std::string_view between(int first, int end) const {
      return std::string_view(text).substr(starts[first], starts[end] - starts[first]);
    }
  };

  Pair pair_of(size_t rank) const {
    const auto [start, left_size, size] = listed_.merges[rank];
    return {left_size, listed_.text_at(start, size)};
  }

  std::string_view text_of(size_t index) const {
    return listed_.text_at(listed_.tokens[index].start, listed_.tokens[index].size);
  }

  int32_t id_of(std::string_view token) const {
    if (const std::optional<int32_t> id = find(token)) return *id;
    fail(Fault::kModel, "{}: the vocabulary lacks the token {}; download it again", file_,
         json(token).dump(-1, ' ', false, json::error_handler_t::replace));
  }

  Spelling spell_bytes(std::string_view word) const {
    Spelling spelling;
    for (size_t i = 0; i < word.size(); ++i) {
      const auto byte = static_cast<unsigned char>(word[i]);
      spelling.add(byte_spellings_[byte] + (i + 1 == word.size() ? "</w>" : ""));
    }
    return spelling;
  }

  Spelling spell_characters(std::string_view text) const {
    Spelling spelling;
    for (const std::string_view character : characters_of(text)) {
      if (const std::string_view symbol = character == " " ? kSpaceMark : character; find(symbol)) {
        spelling.add(symbol);
        continue;
      }
      for (const unsigned char byte : character) spelling.add(fmt::format("<0x{:02X}>", byte));
    }
    return spelling;
  }

  /// Joins the neighbours of the lowest rank, leftmost first, until no pair has a merge.
  std::vector<int32_t> merged(const Spelling& spelling) const {
    const int count = static_cast<int>(spelling.starts.size()) - 1;
    std::vector<int> before(count);
    // A symbol that has been joined to the one before it has `count` here, like the last one.
    std::vector<int> after(count);
    for (int i = 0; i < count; ++i) {
      before[i] = i - 1;
      after[i] = i + 1;
    }
    const auto rank_at = [&](int left) -> std::optional<int32_t> {
      if (left < 0 || after[left] == count) return std::nullopt;
      const Pair pair{spelling.between(left, after[left]).size(),
                      spelling.between(left, after[after[left]])};
      return merge_index_.find(pair.hash(), [&](int32_t other) { return pair_of(other) == pair; });
    };
    using RankAndPlace = std::pair<int32_t, int>;
    std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> candidates;
    const auto consider = [&](int left) {
      if (const auto rank = rank_at(left)) candidates.emplace(*rank, left);
    };
    for (int i = 0; i < count; ++i) consider(i);
    while (!candidates.empty()) {
      const auto [rank, left] = candidates.top();
      candidates.pop();
      if (rank_at(left) != rank) continue;  // One of the pair has since merged.
      after[left] = std::exchange(after[after[left]], count);
      if (after[left] < count) before[after[left]] = left;
      consider(before[left]);
      consider(left);
    }
    std::vector<int32_t> ids;
    for (int i = 0; i < count; i = after[i]) ids.push_back(id_of(spelling.between(i, after[i])));
    return ids;
  }

  Alphabet alphabet_;
  std::string file_;
  BpeFile listed_;
  HashIndex token_index_;
  HashIndex merge_index_;
  std::vector<std::string> byte_spellings_ = byte_spellings();
};

}  // namespace

std::unique_ptr<Vocabulary> make_bpe(BpeFile listed, Alphabet alphabet, const std::string& file) {
  return std::make_unique<Bpe>(std::move(listed), alphabet, file);
}

}  // namespace percepta::tokenizers
