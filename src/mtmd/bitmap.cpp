// Pictures and recordings, from raw data or from files.
#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <limits>

#include "mtmd/handles.h"

namespace percepta::mtmd {
namespace {

std::string sha256_of(const unsigned char* bytes, size_t size) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(bytes, size, digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

Media empty_media(bool is_sound, size_t width, size_t height) {
  constexpr size_t kLargest = std::numeric_limits<int32_t>::max();
  require(width <= kLargest && height <= kLargest,
          fmt::format("a bitmap of {} x {} is too large", width, height));
  return {is_sound, static_cast<uint32_t>(width), static_cast<uint32_t>(height)};
}

size_t bytes_of(const Media& media) {
  return size_t{media.width} * media.height * (media.is_sound ? sizeof(float) : 3);
}

mtmd_bitmap* bitmap_of(Media media, std::string id = {}) {
  return new mtmd_bitmap{std::make_shared<const Media>(std::move(media)), std::move(id)};
}

mtmd_bitmap* copy_of(Media media, const void* data) {
  if (const auto* bytes = static_cast<const unsigned char*>(data))
    media.data.assign(bytes, bytes + bytes_of(media));
  return bitmap_of(std::move(media));
}

/// A video's sound is heard by any model that can.
Encoder reader_of(const mtmd_context& context) {
  const Encoder& encoder = context.encoder;
  return encoder.info().sound != nullptr ? encoder.with({.track = PERCEPTA_TRACK_SOUND}) : encoder;
}

/// Without a file's `id`, it is named by its content.
mtmd_helper_bitmap_wrapper decoded(const Plan& plan, bool is_placeholder, std::string id) {
  const percepta_plan_info& info = plan.info();
  require(info.modality != PERCEPTA_VIDEO, "video is not supported; give its frames as pictures");
  Media media = info.modality == PERCEPTA_SOUND
                    ? empty_media(true, info.samples, 1)
                    : empty_media(false, info.picture_width, info.picture_height);
  if (!is_placeholder) {
    media.data.resize(bytes_of(media));
    plan.decode(media.data.data(), media.data.size());
  }
  if (id.empty()) {
    id = fmt::format("{} {} {} {}", media.is_sound, media.width, media.height,
                     sha256_of(media.data.data(), media.data.size()));
  }
  return {bitmap_of(std::move(media), std::move(id)), nullptr};
}

}  // namespace
}  // namespace percepta::mtmd

using namespace percepta::mtmd;  // NOLINT(google-build-using-namespace)

mtmd_bitmap* mtmd_bitmap_init(uint32_t nx, uint32_t ny, const unsigned char* data) {
  return or_else(nullptr, [&] { return copy_of(empty_media(false, nx, ny), data); });
}

mtmd_bitmap* mtmd_bitmap_init_from_audio(size_t n_samples, const float* data) {
  return or_else(nullptr, [&] { return copy_of(empty_media(true, n_samples, 1), data); });
}

mtmd_bitmap* mtmd_bitmap_init_lazy(const mtmd_context* /*ctx*/, const char* id, void* user_data,
                                   mtmd_bitmap_lazy_callback callback) {
  return or_else(nullptr, [&] {
    return new mtmd_bitmap{std::make_shared<const Media>(), id != nullptr ? id : "", false,
                           callback, user_data};
  });
}

uint32_t mtmd_bitmap_get_nx(const mtmd_bitmap* bitmap) { return bitmap->media->width; }
uint32_t mtmd_bitmap_get_ny(const mtmd_bitmap* bitmap) { return bitmap->media->height; }
const unsigned char* mtmd_bitmap_get_data(const mtmd_bitmap* bitmap) {
  return bitmap->media->data.data();
}
size_t mtmd_bitmap_get_n_bytes(const mtmd_bitmap* bitmap) { return bitmap->media->data.size(); }
bool mtmd_bitmap_is_audio(const mtmd_bitmap* bitmap) { return bitmap->media->is_sound; }
void mtmd_bitmap_free(mtmd_bitmap* bitmap) { delete bitmap; }
const char* mtmd_bitmap_get_id(const mtmd_bitmap* bitmap) { return bitmap->id.c_str(); }
void mtmd_bitmap_set_id(mtmd_bitmap* bitmap, const char* id) {
  bitmap->id = id != nullptr ? id : "";
}
void mtmd_bitmap_set_mergeable(mtmd_bitmap* bitmap, bool mergeable) {
  bitmap->is_video_frame = mergeable;
}

mtmd_helper_init_opt mtmd_helper_init_opt_default() {
  return {mtmd_helper_video_init_params_default()};
}

mtmd_helper_bitmap_wrapper mtmd_helper_bitmap_init_from_buf(const mtmd_context* ctx,
                                                            const unsigned char* buf, size_t len,
                                                            bool placeholder,
                                                            mtmd_helper_init_opt /*opt*/) {
  return or_else({}, [&] {
    return decoded(reader_of(*ctx).plan_bytes({reinterpret_cast<const char*>(buf), len}),
                   placeholder, sha256_of(buf, len));
  });
}

mtmd_helper_bitmap_wrapper mtmd_helper_bitmap_init_from_file(const mtmd_context* ctx,
                                                             const char* fname, bool placeholder,
                                                             mtmd_helper_init_opt /*opt*/) {
  return or_else({}, [&] { return decoded(reader_of(*ctx).plan_file(fname), placeholder, ""); });
}
