// Qwen2-Audio (Chu et al., 2024): Whisper over the first 30 seconds, 25 rows a second, and one
// layer.
#include "families/common/whisper_tower.h"

namespace percepta::families {
namespace {

class Qwen2Audio : public PairedWhisper {
 public:
  explicit Qwen2Audio(const Source& source)
      : PairedWhisper(source, 1),
        projection_(source.weights / Name{"mm.a.fc", "multi_modal_projector.linear"}, width()) {}

  Traits traits() const override { return {projection_.outputs(), "<|AUDIO|>"}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return projection_(pairs(graph, pieces));
  }

  void lay_out(Layout& layout) const override {
    layout.add_text("<|audio_bos|>");
    layout.add_all_pieces();
    layout.add_text("<|audio_eos|>");
  }

  void describe(Export& gguf) const override { describe_as("qwen2a", gguf); }

 private:
  nn::Linear projection_;
};

}  // namespace

extern const Entry kQwen2Audio = entry<Qwen2Audio>("qwen2-audio", [](const Source& source) {
  return source.is_projector("qwen2a") || source.is_checkpoint("qwen2_audio");
});

}  // namespace percepta::families
