// Judges by their pixels whether two files show the same. A model's vectors cannot tell that, since
// they are as near for two pages of text, or two shots of one scene, as for a photo and its copy.
#pragma once

#include "media/image.h"
#include "store/source.h"

namespace percepta::store {

/// A tiny picture of a file, by which most pairs are told apart without decoding them again.
struct Miniature {
  static constexpr int kSide = 16;

  /// Returns nothing for a recording, and for a file that cannot be shown.
  static std::optional<Miniature> of(const Source& file);
  bool resembles(const Miniature& other) const;

  std::array<uint8_t, size_t{kSide} * kSide * kRgb> pixels;
};

/// Whether the two differ only in size, format and compression: on every page, or all along a clip.
bool show_the_same(const Source& a, const Source& b);

}  // namespace percepta::store
