#include "media/page_stream.h"

#include <future>

namespace percepta::media {
namespace {

class PageStream final : public PieceStream {
 public:
  PageStream(int count, std::function<Prepared(int)> prepare)
      : count_(count), prepare_(std::move(prepare)) {
    start_next();
  }

  std::optional<Piece> take(int index, std::chrono::milliseconds timeout) override {
    if (index >= first_piece_ + std::ssize(page_->pieces)) {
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

  void start_next() {
    if (started_ == count_) return;
    next_ = std::async(std::launch::async, [this, page = started_] {
      return std::make_shared<const Prepared>(prepare_(page));
    });
    ++started_;
  }

  int count_;
  std::function<Prepared(int)> prepare_;
  int started_ = 0;
  int first_piece_ = 0;
  Page page_ = std::make_shared<const Prepared>();
  std::shared_future<Page> next_;  ///< It is last, so that its thread ends before the rest goes.
};

}  // namespace

std::shared_ptr<PieceStream> stream_pages(int count, std::function<Prepared(int)> prepare) {
  return std::make_shared<PageStream>(count, std::move(prepare));
}

}  // namespace percepta::media
