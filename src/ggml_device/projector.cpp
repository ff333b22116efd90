#include "ggml_device/projector.h"

#include "ggml_device/tensors.h"

namespace percepta::ggml_device {
namespace {

bool is_encoders_weight(std::string_view name) {
  constexpr std::array kPrefixes{"v.", "a.", "mm.", "resampler.", "adapter."};
  return std::ranges::any_of(kPrefixes,
                             [&](const char* start) { return name.starts_with(start); }) &&
         !name.starts_with("a.gen.");
}

}  // namespace

bool belongs_to_encoder(const Tensor& node) {
  // The nearest weight among the node's ancestors decides. It is seldom more than a few steps away.
  std::array<const Tensor*, 256> queue;
  size_t end = 0;
  queue[end++] = &node;
  for (size_t next = 0; next < end; ++next) {
    const Tensor& tensor = *queue[next];
    if (is_weight(tensor)) return is_encoders_weight(name_of(root_of(tensor)));
    // Only a projector's graph has the inputs `inp_raw`, its pixels or spectrogram, and
    // `window_mask`, which older builds of llama.cpp cast.
    if (name_of(tensor) == "inp_raw" || name_of(tensor) == "window_mask") return true;
    for (const Tensor* source : tensor.sources) {
      if (source != nullptr && source != &tensor && end < queue.size()) queue[end++] = source;
    }
  }
  return false;
}

bool needs_f32(const Tensor& weight) {
  const std::string_view name = name_of(root_of(weight));
  return name.find("patch_embd") != std::string_view::npos ||
         name.find("gate_inp") != std::string_view::npos;
}

bool needs_16_bits(const Tensor& weight) {
  const std::string_view name = name_of(root_of(weight));
  return name.find(".blk.0.") != std::string_view::npos || name.ends_with(".attn_out.weight");
}

}  // namespace percepta::ggml_device
