// Pictures, recordings and clips from files.
#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "mtmd/functions.h"
#include "mtmd/handles.h"

namespace percepta::mtmd {
namespace {

struct MediaFile {
  const Context& context;
  const unsigned char* data;
  size_t size;
  bool is_placeholder;
  mtmd_helper_init_opt options;

  std::string_view bytes() const { return {reinterpret_cast<const char*>(data), size}; }
};

mtmd_helper_bitmap_wrapper bitmap_of(const MediaFile& file, Media media) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(file.data, file.size, digest.data());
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

mtmd_helper_bitmap_wrapper hand_over(const MediaFile& file, std::string_view need) {
  return upstream::call<::mtmd_helper_bitmap_init_from_buf>(
      file.context.companion.get(need), file.data, file.size, file.is_placeholder, file.options);
}

/// It is planned when it is tokenized, since that may be for another context.
mtmd_helper_bitmap_wrapper open_clip(const MediaFile& file) {
  if (file.options.video_params.decoder != nullptr)
    return hand_over(file, "a program's own decoder for video");
  if (file.context.encoder().tower(PERCEPTA_VIDEO) == nullptr)
    return hand_over(file, "video for this model");
  return bitmap_of(file, {.modality = PERCEPTA_VIDEO,
                          .data = {file.data, file.data + file.size},
                          .is_placeholder = file.is_placeholder,
                          .frame_rate = file.options.video_params.fps_target});
}

/// White strokes on transparency would vanish on the usual white, so they are shown on black.
Media decoded_visibly(const MediaFile& file, const Plan& plan) {
  Media media = decoded(plan, file.is_placeholder);
  const bool is_blank = media.modality == PERCEPTA_PICTURE && !file.is_placeholder &&
                        std::ranges::all_of(media.data, [](int level) { return level == 255; });
  if (!is_blank || settings::has_background()) return media;
  return decoded(file.context.planner.plan_file(file.bytes(), {{"background", "black"}}), false);
}

/// FFmpeg takes the JPEGs inside PostScript or an office file for a clip.
bool is_document(std::string_view bytes) {
  constexpr std::array kStarts{"%!PS", "PK\3\4", "\xD0\xCF\x11\xE0"};
  return std::ranges::any_of(kStarts, [&](const char* start) { return bytes.starts_with(start); });
}

/// Has llama.cpp read a format that Percepta lacks. The bitmap is null if it cannot either.
mtmd_helper_bitmap_wrapper open_upstream(const MediaFile& file) {
  mtmd_helper_media_meta meta{};
  if (is_document(file.bytes()) || !upstream::absence().empty() ||
      upstream::call<::mtmd_helper_get_media_meta>(file.data, file.size, file.options, &meta) != 0)
    return {};
  if (meta.type != MTMD_HELPER_MEDIA_TYPE_IMAGE) return hand_over(file, "this format of file");
  // Decoding a picture needs no context, so no weights are loaded, and Percepta encodes the pixels.
  const upstream::Owned<mtmd_bitmap, ::mtmd_bitmap_free> theirs(
      upstream::call<::mtmd_helper_bitmap_init_from_buf>(nullptr, file.data, file.size, false,
                                                         file.options)
          .bitmap);
  if (!theirs) return {};
  Media media{.width = upstream::call<::mtmd_bitmap_get_nx>(theirs.get()),
              .height = upstream::call<::mtmd_bitmap_get_ny>(theirs.get()),
              .is_placeholder = file.is_placeholder};
  const unsigned char* const pixels = upstream::call<::mtmd_bitmap_get_data>(theirs.get());
  if (!file.is_placeholder) media.data.assign(pixels, pixels + media.decoded_bytes());
  return bitmap_of(file, std::move(media));
}

mtmd_helper_bitmap_wrapper open(const MediaFile& file) {
  const Encoder& encoder = file.context.encoder();
  const std::optional<percepta_modality> modality = identify(file.bytes());
  if (modality == PERCEPTA_VIDEO && encoder.tower(PERCEPTA_PICTURE) != nullptr)
    return open_clip(file);
  try {
    const Plan plan = file.context.planner.plan_file(file.bytes());
    if (plan.info().modality == PERCEPTA_VIDEO) return open_clip(file);
    require(plan.info().page_count <= 1,
            "llama.cpp takes one image from each file; send this document's pages one by one");
    return bitmap_of(file, decoded_visibly(file, plan));
  } catch (const Error& error) {
    // A damaged file of a known format stays an error.
    if (modality || error.status() != PERCEPTA_ERROR_INPUT) throw;
    const mtmd_helper_bitmap_wrapper theirs = open_upstream(file);
    if (theirs.bitmap == nullptr) throw;
    return theirs;
  }
}

}  // namespace

mtmd_helper_video_init_params own::mtmd_helper_video_init_params_default() {
  return {.fps_target = kNoFrameRate, .timestamp_interval_ms = 5000};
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
  const std::ifstream opened(path, std::ios::binary);
  require(opened.is_open(), std::strerror(errno));
  std::ostringstream stream;
  stream << opened.rdbuf();
  const std::string_view bytes = stream.view();
  return open({*context, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
               is_placeholder, options});
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("{}: {}", path, error.what()));
}

}  // namespace percepta::mtmd
