// The table of the models that can be opened by Immich's names.
#include <fmt/ranges.h>

#include <array>
#include <vector>

#include "base/error.h"
#include "families/immich.h"
#include "families/parts/processor.h"

namespace percepta::families {

std::span<const ImmichModel> immich_models() {
  constexpr Normalization kClip = kClipStatistics;
  constexpr Normalization kHalf = kHalfStatistics;
  constexpr const char* kErf = "gelu";
  constexpr const char* kTanh = "gelu_pytorch_tanh";
  constexpr const char* kQuick = "quick_gelu";
  static constexpr auto kModels = std::to_array<ImmichModel>({
      {"ViT-B-16-plus-240__laion400m_e31", "timm/vit_base_patch16_plus_clip_240.laion400m_e31",
       kClip, kErf, kErf},
      // OpenCLIP, with which Immich exports its models, fetches e31's weights for this tag too.
      // Immich's manual gives the two names the same recall to the last digit.
      {"ViT-B-16-plus-240__laion400m_e32", "timm/vit_base_patch16_plus_clip_240.laion400m_e31",
       kClip, kErf, kErf},
      {"ViT-B-16__laion400m_e31", "timm/vit_base_patch16_clip_224.laion400m_e31", kClip, kErf,
       kErf},
      {"ViT-B-16__laion400m_e32", "timm/vit_base_patch16_clip_224.laion400m_e32", kClip, kErf,
       kErf},
      {"ViT-B-16__openai", "timm/vit_base_patch16_clip_224.openai", kClip, kQuick, kQuick},
      {"ViT-B-32__laion2b-s34b-b79k", "laion/CLIP-ViT-B-32-laion2B-s34B-b79K", kClip, kErf, kErf},
      {"ViT-B-32__laion2b_e16", "timm/vit_base_patch32_clip_224.laion2b_e16", kClip, kErf, kErf},
      // The next two were trained with the quick GELU, but the architecture in their names has the
      // exact one, so that is what OpenCLIP builds.
      {"ViT-B-32__laion400m_e31", "timm/vit_base_patch32_clip_224.laion400m_e31", kClip, kErf,
       kErf},
      {"ViT-B-32__laion400m_e32", "timm/vit_base_patch32_clip_224.laion400m_e32", kClip, kErf,
       kErf},
      {"ViT-B-32__openai", "timm/vit_base_patch32_clip_224.openai", kClip, kQuick, kQuick},
      {"ViT-g-14__laion2b-s12b-b42k", "laion/CLIP-ViT-g-14-laion2B-s12B-b42K", kClip, kErf, kErf},
      {"ViT-H-14-378-quickgelu__dfn5b", "apple/DFN5B-CLIP-ViT-H-14-378", kClip, kQuick, kQuick},
      {"ViT-H-14-quickgelu__dfn5b", "apple/DFN5B-CLIP-ViT-H-14", kClip, kQuick, kQuick},
      {"ViT-H-14__laion2b-s32b-b79k", "laion/CLIP-ViT-H-14-laion2B-s32B-b79K", kClip, kErf, kErf},
      {"ViT-L-14-336__openai", "timm/vit_large_patch14_clip_336.openai", kClip, kQuick, kQuick},
      {"ViT-L-14-quickgelu__dfn2b", "apple/DFN2B-CLIP-ViT-L-14", kClip, kQuick, kQuick},
      {"ViT-L-14__laion2b-s32b-b82k", "laion/CLIP-ViT-L-14-laion2B-s32B-b82K", kHalf, kErf, kErf},
      {"ViT-L-14__laion400m_e31", "timm/vit_large_patch14_clip_224.laion400m_e31", kClip, kErf,
       kErf},
      {"ViT-L-14__laion400m_e32", "timm/vit_large_patch14_clip_224.laion400m_e32", kClip, kErf,
       kErf},
      {"ViT-L-14__openai", "timm/vit_large_patch14_clip_224.openai", kClip, kQuick, kQuick},
      {"ViT-B-16-SigLIP-256__webli", "timm/ViT-B-16-SigLIP-256", kHalf, kErf, kErf},
      {"ViT-B-16-SigLIP-384__webli", "timm/ViT-B-16-SigLIP-384", kHalf, kErf, kErf},
      {"ViT-B-16-SigLIP-512__webli", "timm/ViT-B-16-SigLIP-512", kHalf, kErf, kErf},
      {"ViT-B-16-SigLIP-i18n-256__webli", "timm/ViT-B-16-SigLIP-i18n-256", kHalf, kErf, kErf},
      {"ViT-B-16-SigLIP__webli", "timm/ViT-B-16-SigLIP", kHalf, kErf, kErf},
      {"ViT-L-16-SigLIP-256__webli", "timm/ViT-L-16-SigLIP-256", kHalf, kErf, kErf},
      {"ViT-L-16-SigLIP-384__webli", "timm/ViT-L-16-SigLIP-384", kHalf, kErf, kErf},
      {"ViT-SO400M-14-SigLIP-384__webli", "timm/ViT-SO400M-14-SigLIP-384", kHalf, kErf, kErf},
      {"ViT-B-16-SigLIP2__webli", "timm/ViT-B-16-SigLIP2", kHalf, kErf, kTanh},
      {"ViT-B-32-SigLIP2-256__webli", "timm/ViT-B-32-SigLIP2-256", kHalf, kTanh, kTanh},
      {"ViT-gopt-16-SigLIP2-256__webli", "timm/ViT-gopt-16-SigLIP2-256", kHalf, kTanh, kTanh},
      {"ViT-gopt-16-SigLIP2-384__webli", "timm/ViT-gopt-16-SigLIP2-384", kHalf, kTanh, kTanh},
      {"ViT-L-16-SigLIP2-256__webli", "timm/ViT-L-16-SigLIP2-256", kHalf, kErf, kTanh},
      {"ViT-L-16-SigLIP2-384__webli", "timm/ViT-L-16-SigLIP2-384", kHalf, kErf, kTanh},
      {"ViT-L-16-SigLIP2-512__webli", "timm/ViT-L-16-SigLIP2-512", kHalf, kTanh, kTanh},
      {"ViT-SO400M-14-SigLIP2-378__webli", "timm/ViT-SO400M-14-SigLIP2-378", kHalf, kErf, kTanh},
      {"ViT-SO400M-14-SigLIP2__webli", "timm/ViT-SO400M-14-SigLIP2", kHalf, kErf, kTanh},
      {"ViT-SO400M-16-SigLIP2-256__webli", "timm/ViT-SO400M-16-SigLIP2-256", kHalf, kTanh, kTanh},
      {"ViT-SO400M-16-SigLIP2-384__webli", "timm/ViT-SO400M-16-SigLIP2-384", kHalf, kTanh, kTanh},
      {"ViT-SO400M-16-SigLIP2-512__webli", "timm/ViT-SO400M-16-SigLIP2-512", kHalf, kTanh, kTanh},
  });
  return kModels;
}

const ImmichModel& immich_model(std::string_view name) {
  std::vector<std::string_view> names;
  for (const ImmichModel& model : immich_models()) {
    if (model.name == name) return model;
    names.emplace_back(model.name);
  }
  fail(Fault::kModel,
       "immich:{}: of Immich's models, Percepta runs only the ViTs of CLIP and SigLIP; choose one "
       "of {}",
       name, fmt::join(names, ", "));
}

}  // namespace percepta::families
