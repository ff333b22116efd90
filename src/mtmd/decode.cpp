// Pictures, recordings and clips from files.
#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "mtmd/functions.h"
#include "mtmd/handles.h"
#include "mtmd/versions/layer.h"

namespace percepta::mtmd {
namespace {

struct Request {
  const Context& context;
  const unsigned char* data;
  size_t size;
  bool is_placeholder;
  mtmd_helper_init_opt options;

  std::string_view bytes() const { return {reinterpret_cast<const char*>(data), size}; }
};

mtmd_helper_bitmap_wrapper bitmap_of(const Request& request, Media media) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(request.data, request.size, digest.data());
  return {.bitmap = as_handle<mtmd_bitmap*>(
              new Bitmap{.media = std::make_shared<const Media>(std::move(media)),
                         .id = fmt::format("{:02x}", fmt::join(digest, ""))})};
}

Media decoded(const Plan& plan, bool is_placeholder) {
  const percepta_plan_info& info = plan.info();
  const bool is_sound = info.modality == PERCEPTA_SOUND;
  Media media{.modality = info.modality,
              .width = static_cast<uint32_t>(is_sound ? info.samples : info.picture_width),
              .height = static_cast<uint32_t>(is_sound ? 1 : info.picture_height),
              .is_placeholder = is_placeholder};
  if (!is_placeholder) {
    media.data.resize(media.decoded_bytes());
    plan.decode(media.data.data(), media.data.size());
  }
  return media;
}

mtmd_helper_bitmap_wrapper hand_over(const Request& request, std::string_view need) {
  return upstream::call<::mtmd_helper_bitmap_init_from_buf>(
      request.context.companion.get(need), request.data, request.size, request.is_placeholder,
      request.options);
}

/// A model that can see is shown a clip's frames, unless the first release had it hear the clip.
bool is_shown_clips(const Encoder& encoder) {
  constexpr std::array<std::string_view, 5> kAlwaysHearing{"lfm2-audio", "music-flamingo",
                                                           "qwen2-audio", "ultravox", "voxtral"};
  const percepta_tower_info* sound = encoder.tower(PERCEPTA_SOUND);
  return encoder.tower(PERCEPTA_PICTURE) != nullptr &&
         (sound == nullptr || std::ranges::count(kAlwaysHearing, sound->family) == 0);
}

/// It is planned when it is tokenized, since that may be for another context.
mtmd_helper_bitmap_wrapper open_clip(const Request& request) {
  if (layer::has_custom_decoder(request.options))
    return hand_over(request, "a program's own decoder for video");
  if (request.context.encoder().tower(PERCEPTA_VIDEO) == nullptr)
    return hand_over(request, "video for this model");
  return bitmap_of(request, {.modality = PERCEPTA_VIDEO,
                             .data = {request.data, request.data + request.size},
                             .is_placeholder = request.is_placeholder,
                             .frame_rate = request.options.video_params.fps_target});
}

mtmd_helper_bitmap_wrapper open(const Request& request) {
  const Encoder& encoder = request.context.encoder();
  const std::optional<percepta_modality> modality = identify(request.bytes());
  if (modality == PERCEPTA_VIDEO && is_shown_clips(encoder)) return open_clip(request);
  try {
    const Plan plan = request.context.planner.plan_file(request.bytes());
    if (plan.info().modality == PERCEPTA_VIDEO) return open_clip(request);
    return bitmap_of(request, decoded(plan, request.is_placeholder));
  } catch (const Error& error) {
    // A damaged file of a known format stays an error.
    if (modality || error.status() != PERCEPTA_ERROR_INPUT || !upstream::absence().empty() ||
        !layer::may_decode(request.bytes(), request.options))
      throw;
    const mtmd_helper_bitmap_wrapper theirs = hand_over(request, "this format of file");
    if (theirs.bitmap == nullptr) throw;
    return theirs;
  }
}

}  // namespace

mtmd_helper_video_init_params own::mtmd_helper_video_init_params_default() {
  return {.fps_target = kUsualFrameRate, .timestamp_interval_ms = 5000};
}

mtmd_helper_init_opt own::mtmd_helper_init_opt_default() {
  return {mtmd_helper_video_init_params_default()};
}

mtmd_helper_bitmap_wrapper own::mtmd_helper_bitmap_init_from_buf(const Context* context,
                                                                 const unsigned char* bytes,
                                                                 size_t size, bool is_placeholder,
                                                                 mtmd_helper_init_opt options) {
  return open({*context, bytes, size, is_placeholder, options});
}

mtmd_helper_bitmap_wrapper own::mtmd_helper_bitmap_init_from_file(
    const Context* context, const char* path, bool is_placeholder,
    mtmd_helper_init_opt options) try {
  const std::ifstream file(path, std::ios::binary);
  require(file.is_open(), std::strerror(errno));
  std::ostringstream stream;
  stream << file.rdbuf();
  const std::string_view bytes = stream.view();
  return open({*context, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
               is_placeholder, options});
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("{}: {}", path, error.what()));
}

}  // namespace percepta::mtmd
