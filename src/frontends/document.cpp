// A document's pages, each of which the model sees as a picture.
#include "io/document.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "frontends/illustration.h"
#include "frontends/picture_plan.h"
#include "media/page_stream.h"

namespace percepta::frontends {
namespace {

constexpr size_t kMostPages = 4096;

class Pages final : public Input {
 public:
  Pages(const PlanContext& context, const Content& content, std::unique_ptr<io::Document> document)
      : content_(content.for_later()),
        document_(std::move(document)),
        rendering_(rendering_of(context.encoder, context.options)),
        held_bytes_(std::ssize(content.held())) {
    const std::vector<int> chosen = choose(context.options.pages);
    std::vector<nn::Piece> pieces;
    std::vector<const families::PromptLayout*> layouts;
    int64_t rows = 0;
    for (const io::PictureHeader& header : document_->headers(chosen, context.is_cancelled)) {
      fail_if_cancelled(context.is_cancelled);
      const auto& [recipe, plan] =
          plans_.try_emplace(header.size, context, header.size).first->second;
      pages_.push_back({chosen[pages_.size()] + 1, header.size.width, header.size.height,
                        pieces.size(), plan.pieces.size(), rows, plan.layout.rows()});
      pieces.insert(pieces.end(), plan.pieces.begin(), plan.pieces.end());
      layouts.push_back(&plan.layout);
      rows += plan.layout.rows();
      page_bytes_ =
          std::max(page_bytes_, recipe.bytes() + header.decoding_bytes + header.size.area() * kRgb);
      pixels_ += header.size.area();
      for (const std::string& warning : header.warnings) context.warn(warning);
    }
    plan_ = context.encoder.plan(require_tower(context.encoder, kPicture), context.options,
                                 std::move(pieces),
                                 [&](auto& layout) { layout.set_pictures(layouts); });
  }

  const runtime::Plan& plan() const override { return plan_; }

  void describe(percepta_plan_info& info) const override {
    plan_of(pages_.front()).describe(info);
    info.page_count = pages_.size();
    info.document_pages = document_->page_count();
    info.working_bytes = held_bytes_ + 2 * page_bytes_;
    info.preparing_flops = kFlopsPerPicturePixel * static_cast<double>(pixels_);
  }

  void describe(size_t index, percepta_piece& piece) const override {
    const percepta_page& page =
        *std::prev(std::ranges::upper_bound(pages_, index, {}, &percepta_page::first_piece));
    plan_of(page).describe(index - page.first_piece, piece);
  }

  std::span<const percepta_page> pages() const override { return pages_; }
  bool has_content() const override { return true; }
  void add_content_to(Digest& digest) const override { digest.add(content_()); }

  media::Prepared prepare(int threads, const CancelFlag& is_cancelled) const override {
    if (pages_.size() == 1) return prepare_page(0, threads, is_cancelled);
    const auto prepare_one = [this](int index, const CancelFlag& has_stream_ended) {
      return prepare_page(index, 1, has_stream_ended);
    };
    return {.stream = media::stream_pages(static_cast<int>(pages_.size()), prepare_one)};
  }
  /// Nothing tells beforehand how long a page takes to draw.
  bool prepares_in_background() const override { return true; }

  size_t decoded_bytes() const override { return pixels_ * kRgb; }

  void decode(std::byte* out) const override {
    for (const percepta_page& page : pages_) {
      const media::Image image = pixels_of(page);
      std::memcpy(out, image.view().data, image.size().area() * kRgb);
      out += image.size().area() * kRgb;
    }
  }

  media::Image illustrate(const float* rows) const override {
    const auto& [recipe, plan] = plan_of(pages_.front());
    return illustrate_picture(plan, recipe, pixels_of(pages_.front()).view(), rows);
  }

 private:
  std::vector<int> choose(const runtime::PageChoice& choice) const {
    const int count = document_->page_count();
    std::vector<int> chosen = choice.among(count, kMostPages + 1);
    if (chosen.empty()) {
      fail(Fault::kInput, "it ends with page {}, and so has none of the pages {}; choose others",
           count, choice.to_text());
    }
    if (chosen.size() > kMostPages) {
      fail(Fault::kInput, "it has {} pages; choose at most {} with the pages option", count,
           kMostPages);
    }
    return chosen;
  }

  const PicturePlan& plan_of(const percepta_page& page) const {
    return plans_.at({page.width, page.height});
  }

  /// A page is drawn in full even for a model that shrinks it, since renderers round lines to whole
  /// pixels, and a smaller drawing would move and thicken them.
  void read(const percepta_page& page, const CancelFlag& is_cancelled,
            const io::UsePicture& use) const {
    document_->read(page.number - 1, rendering_, 1, is_cancelled,
                    [&](media::PictureReader& picture) {
                      plan_of(page).check_size(picture, 1);
                      picture.watch(is_cancelled);
                      use(picture);
                    });
  }

  media::Prepared prepare_page(size_t index, int threads, const CancelFlag& is_cancelled) const {
    media::Prepared prepared;
    read(pages_[index], is_cancelled, [&](media::PictureReader& picture) {
      prepared = plan_of(pages_[index]).recipe.run(picture, threads);
    });
    return prepared;
  }

  media::Image pixels_of(const percepta_page& page) const {
    media::Image image;
    read(page, kNeverCancelled,
         [&](media::PictureReader& picture) { image = picture.read_in_srgb(1); });
    return image;
  }

  std::function<Content()> content_;
  std::unique_ptr<const io::Document> document_;
  media::Rendering rendering_;
  int64_t held_bytes_;
  std::map<Size, PicturePlan> plans_;
  std::vector<percepta_page> pages_;
  int64_t page_bytes_ = 0;  ///< The most that preparing one page takes.
  int64_t pixels_ = 0;      ///< Those of all the pages together.
  runtime::Plan plan_;
};

std::unique_ptr<Input> plan_document(const PlanContext& context, Content& content) {
  std::unique_ptr<io::Document> document = io::Document::open(content, context.is_cancelled);
  return document ? std::make_unique<Pages>(context, content, std::move(document)) : nullptr;
}

}  // namespace

const FrontEnd kDocument{.modality = PERCEPTA_PICTURE,
                         .tower = runtime::TowerKind::kVision,
                         .name = "picture",
                         .singular = "a document",
                         .plural = "documents",
                         .formats = io::kDocumentFormats,
                         .holds_one = io::is_document,
                         .plan_content = plan_document};

}  // namespace percepta::frontends
