// Animated GIF and WebP, which libvips reads as one tall picture.
#include "base/error.h"
#include "io/colour.h"
#include "io/video.h"
#include "io/vips.h"

namespace percepta::io {
namespace {

using vips::VImage;

/// Null for any other format.
const char* animation_loader_of(const Content& content) {
  const VipsInput input(content);
  for (const char* name : {"gifload_source", "webpload_source"}) {
    const bool takes_it = vips_foreign_is_a_source(name, input.get().get_source()) != 0;
    vips_error_clear();
    if (takes_it) return name;
  }
  return nullptr;
}

/// It borrows its bytes, and so must leave nothing in libvips's cache.
class Pages {
 public:
  Pages(const Content& content, const char* loader, int count) : input_(content) {
    VImage::call(loader, VImage::option()
                             ->set("source", input_.get())
                             ->set("n", count)
                             ->set("access", VIPS_ACCESS_SEQUENTIAL)
                             ->set("fail_on", VIPS_FAIL_ON_TRUNCATED)
                             ->set("out", &image_));
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { vips_image_invalidate_all(image_.get_image()); }

  const VImage& image() const { return image_; }
  int count() const { return vips_image_get_n_pages(image_.get_image()); }

 private:
  VipsInput input_;
  VImage image_;
};

class Animation final : public media::Clip {
 public:
  Animation(Content content, const media::ClipLimits& limits, const media::Rendering& rendering)
      : content_(std::move(content)), background_(rendering.background) {
    std::vector<int> delays;
    read_with_vips([&] {
      loader_ = animation_loader_of(content_);
      if (loader_ == nullptr) fail(Fault::kInput, "the file changed while it was read; try again");
      const Pages first(content_, loader_, 1);
      header_.size = {first.image().width(), first.image().height()};
      if (first.image().get_typeof("delay") != 0) delays = first.image().get_array_int("delay");
      delays.resize(first.count());
      if (rendering.applies_profiles)
        conversion_ = conversion_from_profile(profile_of(first.image()), {first.image().bands()});
    });
    media::check_picture_size(header_.size, limits.max_pixels);
    int64_t milliseconds = 0;
    for (const int delay : delays) {
      header_.times.push_back(static_cast<double>(milliseconds) / 1000);
      milliseconds += delay > 10 ? delay : 100;  // As browsers show it.
    }
    header_.end = static_cast<double>(milliseconds) / 1000;
    limits.check(header_.end, std::ssize(delays));
    constexpr int64_t kBytesAPixel = 16;
    header_.decoding_bytes = 2 * content_.size() + kBytesAPixel * header_.size.area();
  }

  const Header& header() const override { return header_; }
  int64_t keyframe_of(int64_t /*frame*/) const override { return 0; }
  int64_t frames_decoded_for(int64_t frame) const override { return frame + 1; }
  std::unique_ptr<media::FrameReader> reader() const override {
    return std::make_unique<Reader>(*this);
  }
  void add_to(Digest& digest, std::span<const int64_t> /*frames*/) const override {
    digest.add(content_);
  }

 private:
  struct Reader final : media::FrameReader {
    const Animation& of;

    explicit Reader(const Animation& animation) : of(animation) {}

    void read(std::span<const int64_t> frames, const Take& take,
              const std::atomic<bool>& stops) override {
      const Size size = of.header_.size;
      std::optional<Pages> pages;
      std::vector<uint8_t> converted;
      std::unique_ptr<VipsRegion, decltype(&g_object_unref)> region(nullptr, g_object_unref);
      read_with_vips([&] {
        region.reset(
            vips_region_new(pages.emplace(of.content_, of.loader_, -1).image().get_image()));
      });
      const auto decode_lines = [&](int64_t frame, int count) {
        const VipsRect lines{0, static_cast<int>(frame * size.height), size.width, count};
        read_with_vips([&] {
          if (vips_region_prepare(region.get(), &lines) != 0) throw vips::VError();
        });
      };
      int64_t next = 0;
      for (const int64_t frame : frames) {
        // libvips would decode all the frames between in one call, which could not be stopped.
        for (; next < frame && !stops; ++next) decode_lines(next, 1);
        if (stops) return;
        decode_lines(next++, size.height);
        ImageView view{VIPS_REGION_ADDR(region.get(), 0, region->valid.top), size,
                       static_cast<int64_t>(VIPS_REGION_LSKIP(region.get()))};
        if (of.conversion_)
          view = convert_lines(of.conversion_, view, region->im->Bands, converted);
        if (region->im->Bands == kRgb) {
          take(view, false);
        } else {
          take(media::Image::flattened(view.data, size, view.stride, of.background_).view(), false);
        }
      }
    }
  };

  Content content_;
  media::Background background_;
  media::ColourConversion conversion_;
  const char* loader_ = nullptr;
  Header header_;
};

}  // namespace

bool is_animation(const Content& content) {
  bool is_one = false;
  read_with_vips([&] {
    const char* const loader = animation_loader_of(content);
    is_one = loader != nullptr && Pages(content, loader, 1).count() > 1;
  });
  return is_one;
}

std::unique_ptr<media::Clip> open_animation(const Content& content, const media::ClipLimits& limits,
                                            const media::Rendering& rendering) {
  Content held = content;
  held.hold();
  return std::make_unique<Animation>(std::move(held), limits, rendering);
}

}  // namespace percepta::io
