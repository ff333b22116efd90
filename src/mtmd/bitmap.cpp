// Pictures and recordings from raw data.
#include <fmt/format.h>

#include <limits>

#include "mtmd/functions.h"
#include "mtmd/handover.h"

namespace percepta::mtmd {
namespace {

Bitmap* copy_of(percepta_modality modality, size_t width, size_t height, const void* data) {
  constexpr size_t kLargest = std::numeric_limits<int32_t>::max();
  require(width <= kLargest && height <= kLargest,
          fmt::format("a bitmap of {} x {} is too large", width, height));
  Media media{.modality = modality,
              .width = static_cast<uint32_t>(width),
              .height = static_cast<uint32_t>(height),
              .is_placeholder = data == nullptr};
  if (const auto* bytes = static_cast<const unsigned char*>(data))
    media.data.assign(bytes, bytes + media.decoded_bytes());
  return new Bitmap{.media = std::make_shared<const Media>(std::move(media))};
}

/// A clip looks like upstream's, which has no data until it is tokenized.
bool has_data(const Bitmap* bitmap) { return bitmap->media->modality != PERCEPTA_VIDEO; }

}  // namespace

Bitmap* own::mtmd_bitmap_init(uint32_t width, uint32_t height, const unsigned char* rgb) {
  return copy_of(PERCEPTA_PICTURE, width, height, rgb);
}

Bitmap* own::mtmd_bitmap_init_from_audio(size_t count, const float* samples) {
  return copy_of(PERCEPTA_SOUND, count, 1, samples);
}

Bitmap* own::mtmd_bitmap_init_lazy(const mtmd_context* /*context*/, const char* id, void* user,
                                   mtmd_bitmap_lazy_callback callback) {
  return new Bitmap{.media = std::make_shared<const Media>(),
                    .id = id != nullptr ? id : "",
                    .expand = callback,
                    .user = user};
}

uint32_t own::mtmd_bitmap_get_nx(const Bitmap* bitmap) { return bitmap->media->width; }
uint32_t own::mtmd_bitmap_get_ny(const Bitmap* bitmap) { return bitmap->media->height; }

const unsigned char* own::mtmd_bitmap_get_data(const Bitmap* bitmap) {
  return has_data(bitmap) ? bitmap->media->content() : nullptr;
}

size_t own::mtmd_bitmap_get_n_bytes(const Bitmap* bitmap) {
  return has_data(bitmap) ? bitmap->media->data.size() : 0;
}

bool own::mtmd_bitmap_is_audio(const Bitmap* bitmap) {
  return bitmap->media->modality == PERCEPTA_SOUND;
}

void own::mtmd_bitmap_free(Bitmap* bitmap) { delete bitmap; }
const char* own::mtmd_bitmap_get_id(const Bitmap* bitmap) { return bitmap->id.c_str(); }

void own::mtmd_bitmap_set_id(Bitmap* bitmap, const char* id) {
  bitmap->id = id != nullptr ? id : "";
  if (bitmap->twin) upstream::call<::mtmd_bitmap_set_id>(bitmap->twin.get(), id);
}

/// Frames that come one by one have no times, which Percepta needs for their prompt.
void own::mtmd_bitmap_set_mergeable(Bitmap* bitmap, bool is_mergeable) {
  if (is_mergeable || bitmap->twin)
    upstream::call<::mtmd_bitmap_set_mergeable>(lasting_twin(*bitmap), is_mergeable);
}

bool own::mtmd_bitmap_is_voice(const Bitmap* /*bitmap*/) { return false; }

void own::mtmd_bitmap_set_is_video(Bitmap* bitmap, bool is_video) {
  if (bitmap->media->modality != PERCEPTA_VIDEO && (is_video || bitmap->twin))
    upstream::call<::mtmd_bitmap_set_is_video>(lasting_twin(*bitmap), is_video);
}

}  // namespace percepta::mtmd
