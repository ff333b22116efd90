#include "families/registry.h"

#include <array>

// Listed here rather than self-registered, since a static link may drop what nothing refers to.
// Each has its entry, its first release, and the fields of `About`.
#define PERCEPTA_FAMILIES(FAMILY)                                                               \
  FAMILY(kClip, 1, "CLIP", "", true)                                                            \
  FAMILY(kClipText, 2, "CLIP", "", true)                                                        \
  FAMILY(kCogvlm, 1, "CogVLM", "cogvlm", false)                                                 \
  FAMILY(kCohere2Vision, 2, "Command A Vision", "cohere2v", true)                               \
  FAMILY(kDeepseekOcr, 1, "DeepSeek-OCR", "deepseekocr", false)                                 \
  FAMILY(kDeepseekOcr2, 2, "DeepSeek-OCR 2", "deepseekocr2", true)                              \
  FAMILY(kDinov2, 1, "DINOv2", "", true, "dinov2-small")                                        \
  FAMILY(kDinov2Registers, 2, "DINOv2 with registers", "", true, "dinov2-with-registers-small") \
  FAMILY(kDinov3, 2, "DINOv3", "", true)                                                        \
  FAMILY(kDots3Note, 2, "dots3-note", "dots3note_v", true)                                      \
  FAMILY(kDots3NoteAudio, 2, "dots3-note", "dots3note_a", true)                                 \
  FAMILY(kExaone45, 2, "EXAONE 4.5", "exaone4_5", true)                                         \
  FAMILY(kGemma3, 1, "Gemma 3", "gemma3", true)                                                 \
  FAMILY(kGemma3n, 1, "Gemma 3n", "gemma3nv", true)                                             \
  FAMILY(kGemma3nAudio, 2, "Gemma 3n", "gemma3na", true)                                        \
  FAMILY(kGemma4, 2, "Gemma 4 E2B to 31B", "gemma4v", true)                                     \
  FAMILY(kGemma4Audio, 2, "Gemma 4 E2B and E4B", "gemma4a", true)                               \
  FAMILY(kGemma4Unified, 2, "Gemma 4 12B", "gemma4uv", true)                                    \
  FAMILY(kGemma4UnifiedAudio, 2, "Gemma 4 12B", "gemma4ua", true)                               \
  FAMILY(kGlm4v, 1, "GLM-4.1V, GLM-4.5V, GLM-4.6V, GLM-OCR", "glm4v", true)                     \
  FAMILY(kGlm5v, 2, "GLM-5V", "glm5v", true)                                                    \
  FAMILY(kGlmAsr, 2, "GLM-ASR", "glma", true)                                                   \
  FAMILY(kGlmEdge, 1, "GLM-Edge-V", "adapter", false)                                           \
  FAMILY(kGranite4Vision, 2, "Granite 4 Vision", "granite4_vision", true)                       \
  FAMILY(kGraniteSpeech, 2, "Granite Speech", "granite_speech", true)                           \
  FAMILY(kGraniteVision, 1, "Granite Vision 3", "mlp", true)                                    \
  FAMILY(kHunyuanVl, 2, "HunyuanOCR", "hunyuanvl", true)                                        \
  FAMILY(kIdefics3, 1, "SmolVLM, SmolVLM2, Idefics3", "idefics3", true,                         \
         "SmolVLM-256M-Instruct, SmolVLM2-256M-Video-Instruct")                                 \
  FAMILY(kInkling2, 2, "Inkling 2", "inkling2v", true)                                          \
  FAMILY(kInternvl, 1, "InternVL 2.5, InternVL 3, InternVL 3.5", "internvl", true)              \
  FAMILY(kJanusPro, 2, "Janus-Pro", "janus_pro", true)                                          \
  FAMILY(kKimiK25, 2, "Kimi K2.5", "kimik25", true)                                             \
  FAMILY(kLfm2Audio, 1, "LFM2-Audio", "lfm2a", false)                                           \
  FAMILY(kLfm2Vl, 1, "LFM2-VL, LFM2.5-VL", "lfm2", true)                                        \
  FAMILY(kLfm3Vl, 2, "LFM3-VL", "lfm3vl", true)                                                 \
  FAMILY(kLightonOcr, 2, "LightOnOCR", "lightonocr", true)                                      \
  FAMILY(kLlama4, 2, "Llama 4 Scout, Llama 4 Maverick", "llama4", true)                         \
  FAMILY(kLlava, 1, "LLaVA-1.5, BakLLaVA, ShareGPT4V, moondream2", "mlp", true)                 \
  FAMILY(kLlavaNext, 1, "LLaVA-1.6 (NeXT)", "mlp", true)                                        \
  FAMILY(kMinicpmV, 1, "MiniCPM-V 2.5 to 4.5, MiniCPM-o", "resampler", false)                   \
  FAMILY(kMinicpmV46, 2, "MiniCPM-V 4.6, MiniCPM-OCR", "minicpmv4_6, minicpm_ocr_1_0", true)    \
  FAMILY(kMinicpmV47, 2, "MiniCPM-V 4.7", "minicpmv4_7", true)                                  \
  FAMILY(kMinimaxM3, 2, "MiniMax-M3", "minimax_m3", true)                                       \
  FAMILY(kMistral3, 1, "Mistral Small 3.1 and later", "pixtral", true)                          \
  FAMILY(kMllama, 1, "Llama 3.2 Vision", "mllama", true)                                        \
  FAMILY(kMobilevlm, 1, "MobileVLM", "ldp", false)                                              \
  FAMILY(kMobilevlmV2, 1, "MobileVLM V2", "ldpv2", false)                                       \
  FAMILY(kMuseSparkAudio, 2, "Muse Spark", "muse-spark-audio", true)                            \
  FAMILY(kMusicFlamingo, 1, "Audio Flamingo 3, Music Flamingo", "musicflamingo", true)          \
  FAMILY(kNemotronOmni, 2, "Nemotron Omni", "nemotron_omni", true)                              \
  FAMILY(kNemotronTranscribe, 2, "Nemotron 3.5 Transcribe", "nemotron_transcribe", true)        \
  FAMILY(kNemotronV2Vl, 1, "Nemotron Nano V2 VL", "nemotron_v2_vl", false)                      \
  FAMILY(kOnyx, 1, "Muse Glimmer, Muse Spark", "onyx, muse-glimmer", true)                      \
  FAMILY(kPaddleocrVl, 2, "PaddleOCR-VL", "paddleocr", true)                                    \
  FAMILY(kParakeet, 2, "Parakeet, Nemotron Omni", "parakeet", true, "parakeet-ctc-0.6b")        \
  FAMILY(kPixtral, 1, "Pixtral", "pixtral", true)                                               \
  FAMILY(kQwen25OmniAudio, 2, "Qwen2.5-Omni", "qwen2.5o", true)                                 \
  FAMILY(kQwen25Vl, 1, "Qwen2.5-VL, Qwen2.5-Omni", "qwen2.5vl_merger, qwen2.5o", true)          \
  FAMILY(kQwen2Audio, 1, "Qwen2-Audio", "qwen2a", true)                                         \
  FAMILY(kQwen2Vl, 1, "Qwen2-VL", "qwen2vl_merger", true)                                       \
  FAMILY(kQwen3Asr, 2, "Qwen3-ASR, Qwen3-Omni", "qwen3a", true)                                 \
  FAMILY(kQwen3Vl, 1, "Qwen3-VL, Qwen3.5, Qwen3-Omni", "qwen3vl_merger", true)                  \
  FAMILY(kSiglip, 1, "SigLIP, SigLIP 2", "", true,                                              \
         "siglip-base-patch16-224, siglip2-base-patch16-224")                                   \
  FAMILY(kSiglip2Naflex, 2, "SigLIP 2 NaFlex", "", true)                                        \
  FAMILY(kSiglipText, 2, "SigLIP, SigLIP 2, SigLIP 2 NaFlex", "", true,                         \
         "siglip-base-patch16-224, siglip2-base-patch16-224")                                   \
  FAMILY(kStep3Vl, 2, "Step3-VL, Step 3.7", "step3vl", true)                                    \
  FAMILY(kUltravox, 1, "Ultravox 0.5 and later", "ultravox", false)                             \
  FAMILY(kVibevoiceAsr, 2, "VibeVoice-ASR", "vibevoice_asr", true)                              \
  FAMILY(kVit, 1, "ViT", "", true, "vit-base-patch16-224")                                      \
  FAMILY(kVoxtral, 1, "Voxtral", "voxtral", true)                                               \
  FAMILY(kVoxtralRealtime, 2, "Voxtral Realtime", "voxtral_rt", true)                           \
  FAMILY(kWhisper, 1, "Whisper", "", true, "whisper-tiny, whisper-small")                       \
  FAMILY(kYiVl, 1, "Yi-VL", "mlp", false)                                                       \
  FAMILY(kYoutuVl, 1, "Youtu-VL", "youtuvl", false)

namespace percepta::families {

#define PERCEPTA_DECLARE(name, ...) extern const Entry name;
PERCEPTA_FAMILIES(PERCEPTA_DECLARE)

Registry registry() {
#define PERCEPTA_REGISTER(name, release, ...) Registered{&(name), release, {__VA_ARGS__}},
  static constexpr std::array kEntries{PERCEPTA_FAMILIES(PERCEPTA_REGISTER)};
  return kEntries;
}

}  // namespace percepta::families
