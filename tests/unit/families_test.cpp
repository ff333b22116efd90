#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <map>

#include "families/registry.h"

namespace percepta::families {
namespace {

namespace fs = std::filesystem;

/// Which of the three GELUs a fixture's graph has.
std::string gelus_of(const fs::path& path) {
  const Towers towers = bind_towers(formats::Model::open(path), {});
  std::vector<Piece> pieces;
  const Family* family =
      towers.picture.family ? towers.picture.family.get() : towers.sound.family.get();
  if (const auto* vision = dynamic_cast<const VisionFamily*>(family)) {
    Recipe recipe({224, 224});
    vision->cut(recipe);
    pieces.push_back({recipe.pieces().front().size()});
  } else {
    pieces.push_back(
        dynamic_cast<const SoundFamily&>(*family).cut(media::kSampleRate).front().piece);
  }
  Graph graph;
  const Value result = family->forward(graph, pieces);
  const std::map<Activation, std::string> names{{Activation::kGelu, "erf"},
                                                {Activation::kGeluTanh, "tanh"},
                                                {Activation::kQuickGelu, "quick"}};
  std::vector<std::string> found;
  for (const graph::Node& node : std::move(graph).finish(result)) {
    const auto* op = std::get_if<graph::Unary>(&node.op);
    if (op == nullptr || !names.contains(op->activation)) continue;
    if (found.empty() || found.back() != names.at(op->activation))
      found.push_back(names.at(op->activation));
  }
  return fmt::format("{}", fmt::join(found, " "));
}

// The expected rows cannot tell erf from tanh. Each entry runs from the tower to the projector.
TEST(Families, EachHasItsAuthorsGelus) {
  const std::map<std::string, std::vector<std::string>> families_by_gelus{
      {"erf",
       {"cogvlm", "dinov2", "glm4v", "internvl", "lfm2-audio", "mistral3", "mllama",
        "music-flamingo", "nemotron-v2-vl", "onyx", "pixtral", "qwen2-audio", "qwen2.5-vl",
        "ultravox", "vit", "voxtral", "whisper", "yi-vl"}},
      {"tanh", {"gemma3", "gemma3n", "idefics3", "minicpm-v", "siglip"}},
      {"quick", {"clip"}},
      {"tanh erf", {"glm-edge", "granite-vision", "lfm2-vl", "youtu-vl"}},
      {"quick erf", {"llava", "llava-next", "mobilevlm", "mobilevlm-v2", "qwen2-vl"}},
      {"tanh erf tanh erf tanh erf", {"qwen3-vl"}},
      {"erf quick", {"deepseek-ocr"}}};
  std::map<std::string, std::string> wanted;
  for (const auto& [gelus, families] : families_by_gelus) {
    for (const std::string& family : families) wanted[family] = gelus;
  }
  for (const Entry* entry : registry()) {
    for (const char* model : {"mmproj.gguf", "hf"}) {
      const fs::path path = fs::path(FIXTURES) / entry->name / model;
      if (!fs::exists(path)) continue;
      EXPECT_EQ(gelus_of(path), wanted[entry->name]) << path;
    }
  }
}

}  // namespace
}  // namespace percepta::families
