// Takes the place of this layer in a build without its libraries.
#include "base/error.h"
#include "tokenizers/tokenizer.h"

namespace percepta::tokenizers {

std::unique_ptr<Tokenizer> open_tokenizer(const formats::Model& /*model*/,
                                          const std::vector<Scheme>& /*schemes*/,
                                          Cleaning /*cleaning*/) {
  fail(Fault::kArgument, "this build cannot tokenize text; configure it with -DPERCEPTA_TEXT=ON");
}

}  // namespace percepta::tokenizers
