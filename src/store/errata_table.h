// The table of errata says which rows of earlier releases are wrong.
#pragma once

#include "io/picture.h"
#include "store/entry.h"

namespace percepta::store {

/// An input whose stored rows are being judged.
class Suspect {
 public:
  Suspect(const Entry& of_entry, const Model* of_model)
      : entry(of_entry), model(of_model), content(Content::of_file(entry.input)) {}

  /// A field of the entry's line, such as its `grids`.
  Json stored(const char* field) const;
  /// The header is read once. It is empty for a file that is no picture.
  const io::PictureHeader& picture() const;

  const Entry& entry;
  const Model* model;  ///< Null if the rows are only being read.
  Content content;

 private:
  mutable std::optional<io::PictureHeader> picture_;
};

struct Erratum {
  int fixed_in;  ///< The first version of the rules whose rows are right.
  Kind kind;
  /// The families that it concerns, with spaces around each name. Empty for every family.
  std::string_view families;
  const char* reason;
  /// Each test that is given narrows the erratum further.
  bool (*model_test)(const formats::Settings& settings) = nullptr;
  bool (*input_test)(const Suspect& input) = nullptr;
  bool (*options_test)(const Json& options) = nullptr;
};

std::span<const Erratum> errata_table();

}  // namespace percepta::store
