// An input's first byte chooses a fixture's tokenizer and a cleaning, and its second how often the
// middle of the text is repeated. The text follows. After a zero byte may come another
// tokenizer.json.
#include <map>
#include <span>

#include "harness.h"
#include "tokenizers/tokenizer.h"

namespace percepta::fuzz {
namespace {

using enum tokenizers::Scheme;

constexpr std::array kFixtures{
    std::pair{"text/clip/hf", kClip}, std::pair{"text/siglip/hf", kSiglip},
    std::pair{"text/siglip2/hf", kGemma}, std::pair{"vectors/open-clip-siglip/model", kT5},
    std::pair{"vectors/embedding-gemma2/model", kEmbeddingGemma}};
constexpr size_t kCleanings = 3;

std::unique_ptr<tokenizers::Tokenizer> open(size_t choice, std::string_view other_file) {
  const auto& [folder, scheme] = kFixtures[choice % kFixtures.size()];
  const formats::FileSource own = formats::files_in(fs::path(ROOT "/tests/fixtures") / folder);
  const auto files = [=](const std::string& name) {
    if (name != "tokenizer.json" || other_file.empty()) return own(name);
    return std::make_shared<const File>(File::for_seeking(put(name, other_file)));
  };
  return open_tokenizer(formats::Model::open_checkpoint(folder, files, {}), {scheme},
                        static_cast<tokenizers::Cleaning>(choice / kFixtures.size()));
}

/// The text's middle lies between its first two bars.
std::string with_middle_repeated(std::string_view text, int times) {
  constexpr size_t kLongest = 1U << 13U;
  const size_t first = text.find('|');
  const size_t second = text.find('|', first + 1);
  if (second == std::string_view::npos) return std::string(text);
  std::string repeated(text.substr(0, first));
  for (; times > 0 && repeated.size() < kLongest; --times)
    repeated += text.substr(first + 1, second - first - 1);
  return repeated.append(text.substr(second + 1));
}

/// A text that fits a short context must have the tokens that it has when it is tokenized at once.
void check(const tokenizers::Tokenizer& tokenizer, const std::string& text, bool is_fixtures) {
  constexpr int kShort = 16;
  const tokenizers::Tokenized cut = tokenizer.encode(text, kShort);
  if (std::ssize(cut.ids) > kShort || cut.end >= std::ssize(cut.ids))
    throw std::logic_error("the tokens do not fit the context");
  if (!is_fixtures || cut.discarded > 0) return;
  const tokenizers::Tokenized whole =
      tokenizer.encode(text, kShort + static_cast<int>(text.size()));
  if (!std::ranges::equal(cut.ids,
                          std::span(whole.ids).first(std::min(cut.ids.size(), whole.ids.size()))))
    throw std::logic_error("leaving out a part of the text has changed its tokens");
}

void run(std::string_view input) {
  static std::map<size_t, std::unique_ptr<tokenizers::Tokenizer>> opened;
  const size_t choice = static_cast<uint8_t>(input[0]) % (kCleanings * kFixtures.size());
  const int times = 8 * static_cast<uint8_t>(input[1]);
  input.remove_prefix(2);
  const size_t zero = std::min(input.find('\0'), input.size());
  const std::string text = with_middle_repeated(input.substr(0, zero), times);
  if (zero + 1 < input.size()) return check(*open(choice, input.substr(zero + 1)), text, false);
  if (!opened[choice]) opened[choice] = open(choice, "");
  check(*opened[choice], text, true);
}

}  // namespace
}  // namespace percepta::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 2) return 0;
  return percepta::fuzz::tolerating_refusals(
      [&] { percepta::fuzz::run({reinterpret_cast<const char*>(data), size}); });
}
