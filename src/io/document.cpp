#include "io/document.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "base/error.h"
#include "io/isolated.h"
#include "io/pdf.h"
#include "io/raw.h"
#include "io/tags.h"
#include "io/vips_picture.h"

namespace percepta::io {
namespace {

/// Readers allow a mark of byte order or blank lines before the header.
bool is_pdf(const Content& content) {
  std::string start(1024, ' ');
  content.read(0, std::ssize(start), start.data());
  const size_t first = start.find_first_not_of("\xEF\xBB\xBF \t\r\n");
  return first != std::string::npos && start.substr(first).starts_with("%PDF-");
}

class Pdf final : public Document {
 public:
  Pdf(const Content& content, const CancelFlag& is_cancelled)
      : content_(content.for_later()),
        page_count_(PdfRenderer(content, is_cancelled).page_count()) {
    if (page_count_ < 1) pdf::fail_as_unreadable();
  }

  int page_count() const override { return page_count_; }

  std::vector<PictureHeader> headers(std::span<const int> pages,
                                     const CancelFlag& is_cancelled) const override {
    constexpr int64_t kBytesAPixel = 8;  // A renderer holds the page and a layer, with alpha.
    std::vector<PictureHeader> all;
    for (const Size points : points_of(pages, is_cancelled)) {
      const Size size = size_of(points);
      all.push_back(
          {.size = size, .decoding_bytes = kBytesAPixel * size.area(), .most_reduction = 8});
    }
    return all;
  }

  /// Paper is white, so the rendering's background never shows.
  void read(int page, const media::Rendering& /*rendering*/, int reduction,
            const CancelFlag& is_cancelled, const UsePicture& use) const override {
    const Size points = points_of(std::array{page}, is_cancelled).front();
    media::PictureReader picture(
        PdfRenderer(content_(), is_cancelled)
            .draw(page, scale_of(points) / reduction, size_of(points) / reduction));
    use(picture);
  }

 private:
  /// The sizes are kept, since each call to the renderer opens the file, and may start a process.
  std::vector<Size> points_of(std::span<const int> pages, const CancelFlag& is_cancelled) const {
    std::unique_lock lock(mutex_);
    if (pages.size() == 1 && points_.contains(pages.front())) return {points_.at(pages.front())};
    lock.unlock();
    std::vector<Size> sizes = PdfRenderer(content_(), is_cancelled).page_sizes(pages);
    lock.lock();
    for (size_t i = 0; i < pages.size(); ++i) points_[pages[i]] = sizes[i];
    return sizes;
  }

  /// OCR models are trained on about 200 pixels an inch. A small page gets more, so that no model
  /// has to enlarge it, and a poster or a scan that calls each pixel a point gets fewer.
  static double scale_of(Size points) {
    constexpr double kPixelsAPoint = 200.0 / 72;
    const double side = std::max({points.width, points.height, 1});
    return std::clamp(side * kPixelsAPoint, 2048.0, 4096.0) / side;
  }

  static Size size_of(Size points) {
    const auto scaled = [&](int side) {
      return std::max(static_cast<int>(std::lround(side * scale_of(points))), 1);
    };
    return {scaled(points.width), scaled(points.height)};
  }

  std::function<Content()> content_;
  int page_count_;
  mutable std::mutex mutex_;
  mutable std::map<int, Size> points_;
};

class Tiff final : public Document {
 public:
  explicit Tiff(const Content& content)
      : content_(content.for_later()), directories_(tiff_pages(content)) {}

  int page_count() const override { return static_cast<int>(directories_.size()); }

  std::vector<PictureHeader> headers(std::span<const int> pages,
                                     const CancelFlag& is_cancelled) const override {
    const Content content = content_();
    std::vector<PictureHeader> all;
    for (const int page : pages) {
      fail_if_cancelled(is_cancelled);
      std::optional<PictureHeader> header = read_vips_header(content, choice_of(page));
      if (!header) fail(Fault::kInput, "the file is damaged or truncated; get a complete copy");
      all.push_back(*std::move(header));
    }
    return all;
  }

  void read(int page, const media::Rendering& rendering, int reduction,
            const CancelFlag& /*is_cancelled*/, const UsePicture& use) const override {
    read_vips_picture(content_(), rendering, reduction, use, choice_of(page));
  }

 private:
  VipsChoice choice_of(int page) const { return {.directory = directories_.at(page)}; }

  std::function<Content()> content_;
  std::vector<int> directories_;
};

}  // namespace

/// A camera's raw file is a TIFF too, whose directories are forms of one picture.
bool is_document(const Content& content) {
  return is_pdf(content) || (tiff_pages(content).size() > 1 && !RawFile::open(content));
}

std::unique_ptr<Document> Document::open(const Content& content, const CancelFlag& is_cancelled) {
  if (is_pdf(content)) return std::make_unique<Pdf>(content, is_cancelled);
  return is_document(content) ? std::make_unique<Tiff>(content) : nullptr;
}

}  // namespace percepta::io
