#include "mtmd/handover.h"

#include "mtmd/functions.h"

namespace percepta::mtmd {
namespace {

using upstream::call;

/// The caller's callback may yield one of our bitmaps.
int expand_for_upstream(size_t index, void* lazy, mtmd_bitmap** bitmap, char** text) {
  constexpr int kFailed = -2;
  const Bitmap& source = *static_cast<const Bitmap*>(lazy);
  const int status = source.expand(index, source.user, bitmap, text);
  const std::unique_ptr<Bitmap> own(as_own(*bitmap));
  if (!own) return status;
  *bitmap = nullptr;
  return or_else(kFailed, [&] {
    lasting_twin(*own);
    *bitmap = own->twin.release();
    return status;
  });
}

mtmd_helper_bitmap_wrapper copy_of(const Bitmap& bitmap, const mtmd_context* context) {
  const Media& media = *bitmap.media;
  mtmd_helper_bitmap_wrapper copy{};
  if (bitmap.expand != nullptr) {
    copy.bitmap = call<::mtmd_bitmap_init_lazy>(context, bitmap.id.c_str(),
                                                const_cast<Bitmap*>(&bitmap), expand_for_upstream);
  } else if (media.modality == PERCEPTA_PICTURE) {
    copy.bitmap = call<::mtmd_bitmap_init>(media.width, media.height, media.content());
  } else if (media.modality == PERCEPTA_SOUND) {
    copy.bitmap = call<::mtmd_bitmap_init_from_audio>(
        media.width, reinterpret_cast<const float*>(media.content()));
  } else {
    require(context != nullptr, "a whole video can only be tokenized, or be given an id");
    mtmd_helper_init_opt options = own::mtmd_helper_init_opt_default();
    options.video_params.fps_target = media.frame_rate;
    copy = call<::mtmd_helper_bitmap_init_from_buf>(context, media.data.data(), media.data.size(),
                                                    media.is_placeholder, options);
  }
  require(copy.bitmap != nullptr, "llama.cpp's own libmtmd cannot read this input");
  call<::mtmd_bitmap_set_id>(copy.bitmap, bitmap.id.c_str());
  return copy;
}

}  // namespace

const mtmd_bitmap* Twins::of(const mtmd_bitmap* bitmap) {
  const Bitmap* const own = as_own(bitmap);
  if (own == nullptr) return bitmap;
  if (own->twin) return own->twin.get();
  const mtmd_helper_bitmap_wrapper copy = copy_of(*own, context_);
  clips_.emplace_back(copy.video_ctx);
  return bitmaps_.emplace_back(copy.bitmap).get();
}

mtmd_bitmap* lasting_twin(Bitmap& bitmap) {
  bitmap.needs_upstream = true;
  if (!bitmap.twin) bitmap.twin.reset(copy_of(bitmap, nullptr).bitmap);
  return bitmap.twin.get();
}

}  // namespace percepta::mtmd
