#include "families/registry.h"

#include <array>

// The families are listed here rather than self-registered, since a static link may drop what
// nothing refers to. A line has the family's namespace, and then the fields of `About`.
#define PERCEPTA_FAMILIES(FAMILY)                                                             \
  FAMILY(clip, "CLIP", "", true)                                                              \
  FAMILY(clip_text, "CLIP", "", true)                                                         \
  FAMILY(cogvlm, "CogVLM", "cogvlm", false)                                                   \
  FAMILY(cohere2_vision, "Command A Vision", "cohere2v", true)                                \
  FAMILY(deepseek_ocr, "DeepSeek-OCR, Unlimited-OCR", "deepseekocr", false)                   \
  FAMILY(deepseek_ocr2, "DeepSeek-OCR 2", "deepseekocr2", true)                               \
  FAMILY(dinov2, "DINOv2", "", true, "dinov2-small")                                          \
  FAMILY(dinov2_registers, "DINOv2 with registers", "", true, "dinov2-with-registers-small")  \
  FAMILY(dinov3, "DINOv3", "", true)                                                          \
  FAMILY(dots3_note, "dots3-note", "dots3note_v", true)                                       \
  FAMILY(dots3_note_audio, "dots3-note", "dots3note_a", true)                                 \
  FAMILY(embedding_gemma2_text, "EmbeddingGemma 2", "", true, "embeddinggemma-2")             \
  FAMILY(exaone45, "EXAONE 4.5", "exaone4_5", true)                                           \
  FAMILY(gemma3, "Gemma 3", "gemma3", true)                                                   \
  FAMILY(gemma3n, "Gemma 3n", "gemma3nv", true)                                               \
  FAMILY(gemma3n_audio, "Gemma 3n", "gemma3na", true)                                         \
  FAMILY(gemma4, "Gemma 4 E2B to 31B, EmbeddingGemma 2", "gemma4v", true, "embeddinggemma-2") \
  FAMILY(gemma4_audio, "Gemma 4 E2B and E4B, EmbeddingGemma 2", "gemma4a", true,              \
         "embeddinggemma-2")                                                                  \
  FAMILY(gemma4_unified, "Gemma 4 12B", "gemma4uv", true)                                     \
  FAMILY(gemma4_unified_audio, "Gemma 4 12B", "gemma4ua", true)                               \
  FAMILY(glm4v, "GLM-4.1V, GLM-4.5V, GLM-4.6V, GLM-OCR", "glm4v", true)                       \
  FAMILY(glm5v, "GLM-5V", "glm5v", true)                                                      \
  FAMILY(glm_asr, "GLM-ASR", "glma", true)                                                    \
  FAMILY(glm_edge, "GLM-Edge-V", "adapter", false)                                            \
  FAMILY(granite4_vision, "Granite 4 Vision", "granite4_vision", true)                        \
  FAMILY(granite_speech, "Granite Speech", "granite_speech", true)                            \
  FAMILY(granite_vision, "Granite Vision 3", "mlp", true)                                     \
  FAMILY(hunyuan_vl, "HunyuanOCR", "hunyuanvl", true)                                         \
  FAMILY(idefics3, "SmolVLM, SmolVLM2, Idefics3, Granite Docling", "idefics3", true,          \
         "SmolVLM-256M-Instruct, SmolVLM2-256M-Video-Instruct, granite-docling-258M")         \
  FAMILY(inkling2, "Inkling 2", "inkling2v", true)                                            \
  FAMILY(internvl, "InternVL 2.5, InternVL 3, InternVL 3.5", "internvl", true)                \
  FAMILY(janus_pro, "Janus-Pro", "janus_pro", true)                                           \
  FAMILY(kimi_k25, "Kimi K2.5", "kimik25", true)                                              \
  FAMILY(lfm2_audio, "LFM2-Audio", "lfm2a", false)                                            \
  FAMILY(lfm2_vl, "LFM2-VL, LFM2.5-VL", "lfm2", true)                                         \
  FAMILY(lfm3_vl, "LFM3-VL", "lfm3vl", true)                                                  \
  FAMILY(lighton_ocr, "LightOnOCR", "lightonocr", true)                                       \
  FAMILY(llama4, "Llama 4 Scout, Llama 4 Maverick", "llama4", true)                           \
  FAMILY(llava, "LLaVA-1.5, BakLLaVA, ShareGPT4V, moondream2", "mlp", true)                   \
  FAMILY(llava_next, "LLaVA-1.6 (NeXT)", "mlp", true)                                         \
  FAMILY(minicpm_v, "MiniCPM-V 2.5 to 4.5, MiniCPM-o", "resampler", false)                    \
  FAMILY(minicpm_v46, "MiniCPM-V 4.6, MiniCPM-OCR", "minicpmv4_6, minicpm_ocr_1_0", true)     \
  FAMILY(minicpm_v47, "MiniCPM-V 4.7", "minicpmv4_7", true)                                   \
  FAMILY(minimax_m3, "MiniMax-M3", "minimax_m3", true)                                        \
  FAMILY(mistral3, "Mistral Small 3.1 and later", "pixtral", true)                            \
  FAMILY(mllama, "Llama 3.2 Vision", "mllama", true)                                          \
  FAMILY(mobilevlm, "MobileVLM", "ldp", false)                                                \
  FAMILY(mobilevlm_v2, "MobileVLM V2", "ldpv2", false)                                        \
  FAMILY(muse_spark_audio, "Muse Spark", "muse-spark-audio", true)                            \
  FAMILY(music_flamingo, "Audio Flamingo 3, Music Flamingo", "musicflamingo", true)           \
  FAMILY(nemotron_omni, "Nemotron Omni", "nemotron_omni", true)                               \
  FAMILY(nemotron_transcribe, "Nemotron 3.5 Transcribe", "nemotron_transcribe", true)         \
  FAMILY(nemotron_v2_vl, "Nemotron Nano V2 VL", "nemotron_v2_vl", false)                      \
  FAMILY(onyx, "Muse Glimmer, Muse Spark", "onyx, muse-glimmer", true)                        \
  FAMILY(paddleocr_vl, "PaddleOCR-VL", "paddleocr", true)                                     \
  FAMILY(parakeet, "Parakeet, Nemotron Omni", "parakeet", true, "parakeet-ctc-0.6b")          \
  FAMILY(pixtral, "Pixtral", "pixtral", true)                                                 \
  FAMILY(qwen25_omni_audio, "Qwen2.5-Omni", "qwen2.5o", true)                                 \
  FAMILY(qwen25_vl, "Qwen2.5-VL, Qwen2.5-Omni", "qwen2.5vl_merger, qwen2.5o", true)           \
  FAMILY(qwen2_audio, "Qwen2-Audio", "qwen2a", true)                                          \
  FAMILY(qwen2_vl, "Qwen2-VL", "qwen2vl_merger", true)                                        \
  FAMILY(qwen3_asr, "Qwen3-ASR, Qwen3-Omni", "qwen3a", true)                                  \
  FAMILY(qwen3_vl, "Qwen3-VL, Qwen3.5, Qwen4, Qwen3-Omni", "qwen3vl_merger", true)            \
  FAMILY(siglip, "SigLIP, SigLIP 2", "", true,                                                \
         "siglip-base-patch16-224, siglip2-base-patch16-224, ViT-B-16-SigLIP2")               \
  FAMILY(siglip2_naflex, "SigLIP 2 NaFlex", "", true)                                         \
  FAMILY(siglip_text, "SigLIP, SigLIP 2, SigLIP 2 NaFlex", "", true,                          \
         "siglip-base-patch16-224, siglip2-base-patch16-224, ViT-B-16-SigLIP2")               \
  FAMILY(step3_vl, "Step3-VL, Step 3.7", "step3vl", true)                                     \
  FAMILY(ultravox, "Ultravox 0.5 and later", "ultravox", false)                               \
  FAMILY(vibevoice_asr, "VibeVoice-ASR", "vibevoice_asr", true)                               \
  FAMILY(vit, "ViT", "", true, "vit-base-patch16-224")                                        \
  FAMILY(voxtral, "Voxtral", "voxtral", true)                                                 \
  FAMILY(voxtral_realtime, "Voxtral Realtime", "voxtral_rt", true)                            \
  FAMILY(whisper, "Whisper", "", true, "whisper-tiny, whisper-small")                         \
  FAMILY(yi_vl, "Yi-VL", "mlp", false)                                                        \
  FAMILY(youtu_vl, "Youtu-VL", "youtuvl", false)

namespace percepta::families {

#define PERCEPTA_DECLARE(name, ...) \
  namespace name {                  \
  extern const Entry kEntry;        \
  }
PERCEPTA_FAMILIES(PERCEPTA_DECLARE)

Registry registry() {
#define PERCEPTA_REGISTER(name, ...) Registered{&name::kEntry, {__VA_ARGS__}},
  static constexpr std::array kEntries{PERCEPTA_FAMILIES(PERCEPTA_REGISTER)};
  return kEntries;
}

}  // namespace percepta::families
