#include "io/heif.h"

#include <libheif/heif.h>

#include <cstdio>

namespace percepta::io {
namespace {

Cursor& cursor_in(void* user) { return *static_cast<Cursor*>(user); }

constexpr heif_reader kReader{
    .reader_api_version = 1,
    .get_position = [](void* user) { return cursor_in(user).seek(0, SEEK_CUR); },
    .read =
        [](void* out, size_t size, void* user) {
          const auto wanted = static_cast<int64_t>(size);
          return cursor_in(user).read(out, wanted) == wanted ? 0 : 1;
        },
    .seek = [](int64_t offset,
               void* user) { return cursor_in(user).seek(offset, SEEK_SET) < 0 ? 1 : 0; },
    .wait_for_file_size =
        [](int64_t size, void* user) {
          return size <= cursor_in(user).size() ? heif_reader_grow_status_size_reached
                                                : heif_reader_grow_status_size_beyond_eof;
        }};

}  // namespace

HeifHeader read_heif_header(const Content& content) {
  Cursor cursor(content);
  const std::unique_ptr<heif_context, decltype(&heif_context_free)> context(heif_context_alloc(),
                                                                            heif_context_free);
  if (!context) throw std::bad_alloc();
#if LIBHEIF_HAVE_VERSION(1, 19, 0)
  // The largest picture has 4,096 tiles of 256 x 256, and may have as many for alpha and gain.
  heif_context_get_security_limits(context.get())->max_items = 1 << 14;
#endif
  heif_image_handle* primary = nullptr;
  if (heif_context_read_from_reader(context.get(), &kReader, &cursor, nullptr).code !=
          heif_error_Ok ||
      heif_context_get_primary_image_handle(context.get(), &primary).code != heif_error_Ok)
    return {};
  const std::unique_ptr<heif_image_handle, decltype(&heif_image_handle_release)> owner(
      primary, heif_image_handle_release);

  HeifHeader header;
  if (heif_color_profile_nclx* nclx = nullptr;
      heif_image_handle_get_nclx_color_profile(primary, &nclx).code == heif_error_Ok) {
    header.coding = {nclx->color_primaries, nclx->transfer_characteristics};
    heif_nclx_color_profile_free(nclx);
  }
#if LIBHEIF_HAVE_VERSION(1, 19, 0)
  constexpr double kManyTiles = 64;  // libvips allows 256 items, in all the file's images together.
  if (heif_image_tiling tiling{};
      heif_image_handle_get_image_tiling(primary, 0, &tiling).code == heif_error_Ok) {
    const double tiles = static_cast<double>(tiling.num_columns) * tiling.num_rows;
    header.has_many_tiles = tiles > kManyTiles &&
                            tiles * tiling.tile_width * tiling.tile_height <= 2 * media::kMaxPixels;
  }
#endif
  return header;
}

}  // namespace percepta::io
