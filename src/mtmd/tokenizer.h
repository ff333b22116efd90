// Turns a prompt into chunks, with each family's markers around its rows.
#pragma once

#include "mtmd/handles.h"

namespace percepta::mtmd {

class Tokenizer {
 public:
  Tokenizer(const Context& context, bool adds_special);

  /// Markers and the text beside them are tokenized as one, as in the authors' processors.
  void add_text(std::string_view text, bool parses_special);
  void add(const Bitmap& bitmap);
  std::vector<Chunk> finish() &&;

 private:
  std::vector<llama_token>& tokens();
  void flush();

  const Context& context_;
  bool adds_special_;
  std::vector<Chunk> chunks_;
  std::string text_;  ///< Not yet tokenized.
  bool parses_special_ = true;
  int pictures_ = 0;
};

}  // namespace percepta::mtmd
