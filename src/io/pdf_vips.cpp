// Draws PDFs through libvips, which on Debian and conda-forge uses Poppler.
#include "io/pdf.h"
#include "io/picture_samples.h"
#include "io/vips.h"

namespace percepta::io::pdf {
namespace {

void with_page(const Content& content, int page, double scale,
               const std::function<void(const vips::VImage&)>& use) {
  constexpr const char* kLoader = "pdfload_source";
  start_vips();
  if (vips_type_find("VipsOperation", kLoader) == 0) {
    fail(
        Fault::kInput,
        "this libvips cannot read PDF; install its module for Poppler, or use Percepta's packages");
  }
  const auto load = [&] {
    const VipsInput input(content);
    vips::VImage image;
    vips::VImage::call(kLoader, vips::VImage::option()
                                    ->set("source", input.get())
                                    ->set("access", VIPS_ACCESS_SEQUENTIAL)
                                    ->set("page", page)
                                    ->set("scale", scale)
                                    ->set("out", &image));
    use(image);
  };
  if (try_with_vips(load)) fail_as_unreadable();
}

}  // namespace

int page_count(const Content& content) {
  int count = 0;
  with_page(content, 0, 1,
            [&](const vips::VImage& image) { count = image.get_int(VIPS_META_N_PAGES); });
  return count;
}

std::vector<Size> page_sizes(const Content& content, std::span<const int> pages) {
  std::vector<Size> sizes;
  for (const int page : pages) {
    with_page(content, page, 1,
              [&](const vips::VImage& image) { sizes.push_back({image.width(), image.height()}); });
  }
  return sizes;
}

media::Image draw(const Content& content, int page, double scale, Size size) {
  const media::Background paper;
  media::Image sheet(size, paper.even);
  with_page(content, page, scale, [&](const vips::VImage& image) {
    sheet.paste(reader_of(image, {}, paper, {}).read_stored().view(), {});
  });
  return sheet;
}

}  // namespace percepta::io::pdf
