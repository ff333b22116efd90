#include "media/page_stream.h"

#include <future>

namespace percepta::media {
namespace {

class PageStream final : public PieceStream {
 public:
  PageStream(int count, PreparePage prepare) : count_(count), prepare_(std::move(prepare)) {
    start_next();
  }
  PageStream(const PageStream&) = delete;
  PageStream& operator=(const PageStream&) = delete;
  ~PageStream() override { is_cancelled_ = true; }

  bool is_ready(int index) const override {
    return is_of_latest_page(index) ||
           next_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  std::optional<Piece> take(int index, std::chrono::milliseconds timeout) override {
    if (!is_of_latest_page(index)) {
      if (next_.wait_for(timeout) != std::future_status::ready) return std::nullopt;
      page_ = next_.get();
      first_piece_ = index;
      start_next();
    }
    // A piece points into its page's memory, and so keeps that alive.
    const auto held = std::make_shared<std::pair<Prepared, Page>>(
        Prepared{.pieces = {page_->pieces[index - first_piece_]}}, page_);
    return Piece{{Page(held, &held->first)}};
  }

 private:
  using Page = std::shared_ptr<const Prepared>;

  bool is_of_latest_page(int piece) const {
    return piece < first_piece_ + std::ssize(page_->pieces);
  }

  void start_next() {
    if (started_ == count_) return;
    next_ = std::async(std::launch::async, [this, page = started_] {
      return std::make_shared<const Prepared>(prepare_(page, is_cancelled_));
    });
    ++started_;
  }

  int count_;
  PreparePage prepare_;
  CancelFlag is_cancelled_ = false;
  int started_ = 0;
  int first_piece_ = 0;
  Page page_ = std::make_shared<const Prepared>();
  std::shared_future<Page> next_;  ///< It is last, so that its thread ends before the rest goes.
};

}  // namespace

std::shared_ptr<PieceStream> stream_pages(int count, PreparePage prepare) {
  return std::make_shared<PageStream>(count, std::move(prepare));
}

}  // namespace percepta::media
