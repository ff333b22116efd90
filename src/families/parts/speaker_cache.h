#pragma once

#include <span>
#include <vector>

namespace percepta::families {

/// The memory of Streaming Sortformer (Medennikov et al., 2025). It puts the clearest frames of
/// each speaker, and the latest, before each chunk, so that speakers keep their numbers.
class SpeakerCache {
 public:
  static constexpr int kLength = 188;
  static constexpr int kLatest = 40;

  /// `silence` is a learned frame that follows each speaker's.
  SpeakerCache(std::vector<float> silence, int speakers)
      : silence_{std::move(silence), std::vector<float>(speakers)} {}

  /// The embeddings that go before the next chunk.
  std::vector<float> context() const;
  /// Takes in a chunk of more than kLength + kLatest frames. `of_context` are the chances that each
  /// speaker was just given in each frame of the context, and `chances` those in the chunk's.
  void add(std::span<const float> of_context, std::span<const float> embeddings,
           std::span<const float> chances);

 private:
  struct Frame {
    std::vector<float> embedding;
    std::vector<float> chances;
  };

  std::vector<float> scores_of(size_t speaker) const;
  void compress();

  Frame silence_;
  std::vector<Frame> clearest_;
  std::vector<Frame> latest_;
};

}  // namespace percepta::families
