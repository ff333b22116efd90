#include "frontends/picture.h"

#include <cstring>
#include <variant>

#include "base/numbers.h"
#include "frontends/illustration.h"
#include "frontends/picture_plan.h"
#include "io/picture.h"
#include "io/video.h"

namespace percepta::frontends {

namespace {

using Floats = std::span<const float>;

class Picture final : public Input {
 public:
  /// Only a size, a file's bytes, pixels, or finished pieces.
  using Form = std::variant<std::monostate, Content, ImageView, Floats>;

  Picture(const PlanContext& context, Size size)
      : rendering_(rendering_of(context.encoder, context.options)), planned_(context, size) {}

  void set_content(Form form) { form_ = std::move(form); }

  void set_file(Content content, const io::PictureHeader& header) {
    // The decoder and a streaming resize together hold about so many lines.
    constexpr int64_t kLinesHeld = 256;
    const auto [width, height] = size() / reduction_.factor;
    const int64_t whole = int64_t{width} * height * (header.orientation.changes() ? 2 : 1);
    const int64_t pixels = planned_.recipe.streams(reduction_.factor)
                               ? std::min(whole, kLinesHeld * std::max(width, height))
                               : whole;
    decoding_bytes_ = content.size() + header.decoding_bytes + pixels * kRgb;
    // The decoders that hold a whole picture, such as HEIC's, are some ten times as slow as JPEG's.
    constexpr int64_t kMostQuickPixels = int64_t{1} << 22;
    has_slow_decoder_ = header.decoding_bytes > 0 && size().area() > kMostQuickPixels;
    form_ = std::move(content);
  }

  void reduce(const io::PictureHeader& header) { reduction_ = planned_.reduction_for(header); }

  const runtime::Plan& plan() const override { return planned_.plan; }

  void describe(percepta_plan_info& info) const override {
    planned_.describe(info);
    info.working_bytes = planned_.recipe.bytes() + decoding_bytes_;
    info.preparing_flops = kFlopsPerPicturePixel * static_cast<double>(size().area());
  }

  void describe(size_t index, percepta_piece& piece) const override {
    planned_.describe(index, piece);
  }

  bool has_content() const override { return !std::holds_alternative<std::monostate>(form_); }

  void add_content_to(Digest& digest) const override {
    digest.add_numbers({static_cast<int64_t>(form_.index()), size().width, size().height});
    if (file() != nullptr) return digest.add(std::as_bytes(std::span(file()->held())));
    if (const auto* floats = std::get_if<Floats>(&form_)) return digest.add(std::as_bytes(*floats));
    digest.add(std::get<ImageView>(form_));
  }

  media::Prepared prepare(int threads, const CancelFlag& is_cancelled) const override {
    if (const auto* pixels = std::get_if<ImageView>(&form_))
      return planned_.recipe.run(*pixels, threads);
    media::Prepared prepared;
    if (file() != nullptr) {
      read_file(reduction_.factor, [&](media::PictureReader& picture) {
        picture.watch(is_cancelled);
        prepared = planned_.recipe.run(picture, threads, reduction_);
      });
      return prepared;
    }
    const float* values = std::get<Floats>(form_).data();
    for (const nn::Piece& piece : planned_.plan.pieces) {
      prepared.pieces.emplace_back(
          FloatView{values, kRgb, piece.size, piece.size.width, 1, piece.size.area()});
      values += piece.size.area() * kRgb;
    }
    return prepared;
  }

  bool prepares_in_background() const override { return has_slow_decoder_; }
  bool has_raw_values() const override { return std::holds_alternative<Floats>(form_); }

  size_t decoded_bytes() const override { return size().area() * kRgb; }

  void decode(std::byte* out) const override {
    media::Image decoded;
    const ImageView view = pixels(decoded);
    for (int y = 0; y < size().height; ++y)
      std::memcpy(out + y * line_bytes(), view.at(0, y), line_bytes());
  }

  media::Image illustrate(const float* rows) const override {
    media::Image decoded;
    return illustrate_picture(planned_.plan, planned_.recipe, pixels(decoded), rows);
  }

 private:
  Size size() const { return planned_.recipe.picture(); }
  size_t line_bytes() const { return size_t{kRgb} * size().width; }
  const Content* file() const { return std::get_if<Content>(&form_); }

  void read_file(int reduction, const io::UsePicture& use) const {
    io::read_picture(*file(), rendering_, reduction, [&](media::PictureReader& picture) {
      planned_.check_size(picture, reduction);
      use(picture);
    });
  }

  /// A file is decoded into `storage`.
  ImageView pixels(media::Image& storage) const {
    if (file() != nullptr) {
      read_file(1, [&](media::PictureReader& picture) { storage = picture.read_in_srgb(1); });
      return storage.view();
    }
    if (const auto* view = std::get_if<ImageView>(&form_)) return *view;
    fail(Fault::kArgument, "this plan has no pixels or samples");
  }

  media::Rendering rendering_;
  PicturePlan planned_;
  Form form_;
  int64_t decoding_bytes_ = 0;
  bool has_slow_decoder_ = false;
  media::Reduction reduction_;
};

/// The file is read whole only once its header has passed the limits.
std::unique_ptr<Input> plan_picture_file(const PlanContext& context, Content& content) {
  const std::optional<io::PictureHeader> header =
      io::read_picture_header(content, rendering_of(context.encoder, context.options));
  if (!header || (context.options.track == runtime::Track::kVideo && io::is_animation(content)))
    return nullptr;
  auto picture = std::make_unique<Picture>(context, header->size);
  for (const std::string& warning : header->warnings) context.warn(warning);
  content.hold();
  if (context.options.reduced_decoding) picture->reduce(*header);
  picture->set_file(std::move(content), *header);
  return picture;
}

}  // namespace

const FrontEnd kPicture{.modality = PERCEPTA_PICTURE,
                        .tower = runtime::TowerKind::kVision,
                        .name = "picture",
                        .singular = "an image",
                        .plural = "images",
                        .formats = io::kPictureFormats,
                        .holds_one = io::is_picture,
                        .plan_content = plan_picture_file};

std::unique_ptr<Input> plan_pixels(const PlanContext& context, ImageView pixels) {
  auto picture = std::make_unique<Picture>(context, pixels.size);
  if (pixels.data != nullptr) picture->set_content(pixels);
  return picture;
}

std::unique_ptr<Input> plan_floats(const PlanContext& context, Size size, const float* floats,
                                   int64_t count) {
  auto picture = std::make_unique<Picture>(context, size);
  const std::vector<nn::Piece>& pieces = picture->plan().pieces;
  int64_t needed = 0;
  for (const nn::Piece& piece : pieces) needed += piece.size.area() * kRgb;
  if (count != needed) {
    fail(Fault::kArgument, "{} floats were given, but the {} pieces of an image of {} x {} have {}",
         count, pieces.size(), size.width, size.height, needed);
  }
  if (!are_finite({floats, floats + count})) fail(Fault::kInput, "some are infinite or NaN");
  picture->set_content(Floats(floats, count));
  return picture;
}

}  // namespace percepta::frontends
