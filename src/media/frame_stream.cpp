#include "media/frame_stream.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "base/checksum.h"

namespace percepta::media {
namespace {

/// Frames without repeats, in runs that share a keyframe.
struct Groups {
  std::vector<int64_t> frames;
  std::vector<size_t> starts;  ///< Of each group, and then the end.

  Groups(const Clip& clip, std::span<const int64_t> with_repeats) {
    for (const int64_t frame : with_repeats) {
      if (!frames.empty() && frame == frames.back()) continue;
      if (frames.empty() || clip.keyframe_of(frame) != clip.keyframe_of(frames.back()))
        starts.push_back(frames.size());
      frames.push_back(frame);
    }
    starts.push_back(frames.size());
  }

  size_t count() const { return starts.size() - 1; }
  std::span<const int64_t> operator[](size_t group) const {
    return std::span(frames).subspan(starts[group], starts[group + 1] - starts[group]);
  }
  size_t place_of(int64_t frame) const {
    return std::ranges::lower_bound(frames, frame) - frames.begin();
  }
};

/// Two unrelated hashes, since frames that are taken for equal get the same rows.
using Likeness = std::array<uint64_t, 2>;

Likeness likeness_of(ImageView pixels) {
  Checksum of_bytes;
  Checksum of_lines;
  for (int y = 0; y < pixels.size.height; ++y) {
    const std::string_view line(reinterpret_cast<const char*>(pixels.at(0, y)),
                                size_t{kRgb} * pixels.size.width);
    of_bytes.add(line);
    const size_t hash = std::hash<std::string_view>()(line);
    of_lines.add({reinterpret_cast<const char*>(&hash), sizeof hash});
  }
  return {of_bytes.value(), of_lines.value()};
}

int64_t bytes_of_reader(const FramePlan& plan) {
  return plan.clip.header().decoding_bytes + plan.recipe.bytes();
}

int64_t readers_for(const FramePlan& plan, int threads) {
  return std::clamp<int64_t>(3 * plan.budget / std::max<int64_t>(bytes_of_reader(plan), 1), 1,
                             threads);
}

int64_t frames_ahead(const FramePlan& plan) {
  return std::clamp<int64_t>(plan.budget / 2 / plan.recipe.bytes_kept(), plan.frames_a_piece,
                             std::ssize(plan.frames));
}

class FrameStream final : public PieceStream {
 public:
  FrameStream(FramePlan plan, int threads)
      : plan_(std::move(plan)),
        groups_(plan_.clip, plan_.frames),
        most_ahead_(frames_ahead(plan_)) {
    const size_t readers = std::min<size_t>(readers_for(plan_, threads), groups_.count());
    try {
      while (threads_.size() < readers) threads_.emplace_back([this] { work(); });
    } catch (const std::system_error&) {
      if (threads_.empty()) throw;  // Otherwise those that did start will do.
    }
  }
  FrameStream(const FrameStream&) = delete;
  FrameStream& operator=(const FrameStream&) = delete;

  ~FrameStream() override {
    stop(nullptr);
    for (std::thread& thread : threads_) thread.join();
  }

  bool is_ready(int index) const override {
    const std::scoped_lock lock(mutex_);
    return has_decoded(index);
  }

  std::optional<Piece> take(int index, std::chrono::milliseconds timeout) override {
    std::unique_lock lock(mutex_);
    if (!has_changed_.wait_for(lock, timeout, [&] { return has_decoded(index); }))
      return std::nullopt;
    if (failure_) std::rethrow_exception(failure_);

    Piece piece;
    std::vector<Likeness> likenesses;
    std::optional<int64_t> damaged;
    for (const int64_t frame : frames_of(index)) {
      const Ready& ready = ready_.at(groups_.place_of(frame));
      piece.frames.push_back(ready.prepared);
      likenesses.push_back(ready.likeness);
      if (ready.is_damaged && !std::exchange(has_told_of_damage_, true)) damaged = frame;
    }
    const size_t next = (index + size_t{1}) * plan_.frames_a_piece;
    first_needed_ =
        next < plan_.frames.size() ? groups_.place_of(plan_.frames[next]) : groups_.frames.size();
    ready_.erase(ready_.begin(), ready_.lower_bound(first_needed_));
    has_changed_.notify_all();
    lock.unlock();

    if (damaged) plan_.on_damage(*damaged);
    const auto [first, is_new] = pieces_seen_.emplace(std::move(likenesses), index);
    return is_new ? piece : Piece{.repeats = first->second};
  }

 private:
  struct Ready {
    std::shared_ptr<const Prepared> prepared;
    Likeness likeness{};
    bool is_damaged = false;
  };

  std::span<const int64_t> frames_of(int piece) const {
    const size_t count = plan_.frames_a_piece;
    return plan_.frames.subspan(piece * count,
                                std::min(count, plan_.frames.size() - piece * count));
  }

  /// A failure counts as decoded, since it ends the wait too. The mutex must be held.
  bool has_decoded(int piece) const {
    return failure_ || std::ranges::all_of(frames_of(piece), [&](int64_t frame) {
             return ready_.contains(groups_.place_of(frame));
           });
  }

  void stop(const std::exception_ptr& failure) {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = failure;
    stops_ = true;
    has_changed_.notify_all();
  }

  /// Groups are begun in order, so the thread that has the first frame needed never waits.
  void work() noexcept try {
    const std::unique_ptr<FrameReader> reader = plan_.clip.reader();
    Ready latest;
    for (size_t group = next_group_++; group < groups_.count() && !stops_; group = next_group_++) {
      size_t place = groups_.starts[group];
      const auto keep = [&](ImageView pixels, bool is_damaged) {
        const Likeness likeness = likeness_of(pixels);
        if (!latest.prepared || likeness != latest.likeness)
          latest.prepared = std::make_shared<const Prepared>(plan_.recipe.run_detached(pixels, 1));
        latest.likeness = likeness;
        latest.is_damaged = is_damaged;
        std::unique_lock lock(mutex_);
        has_changed_.wait(lock, [&] { return stops_ || place < first_needed_ + most_ahead_; });
        ready_.emplace(place++, latest);
        has_changed_.notify_all();
      };
      reader->read(groups_[group], keep, stops_);
    }
  } catch (...) {
    stop(std::current_exception());
  }

  FramePlan plan_;
  Groups groups_;
  size_t most_ahead_;
  std::atomic<size_t> next_group_ = 0;
  std::atomic<bool> stops_ = false;

  mutable std::mutex mutex_;
  std::condition_variable has_changed_;
  std::map<size_t, Ready> ready_;  ///< By their places among the groups' frames.
  size_t first_needed_ = 0;
  std::exception_ptr failure_;

  // The taker's.
  std::map<std::vector<Likeness>, int> pieces_seen_;
  bool has_told_of_damage_ = false;

  std::vector<std::thread> threads_;
};

}  // namespace

int64_t FramePlan::frames_decoded() const {
  const Groups groups(clip, frames);
  int64_t count = 0;
  for (size_t group = 0; group < groups.count(); ++group)
    count += clip.frames_decoded_for(groups[group].back());
  return count;
}

int64_t FramePlan::bytes(int threads) const {
  return readers_for(*this, threads) * bytes_of_reader(*this) +
         frames_ahead(*this) * recipe.bytes_kept();
}

std::shared_ptr<PieceStream> FramePlan::start(int threads) const {
  return std::make_shared<FrameStream>(*this, threads);
}

void read_frames(const Clip& clip, std::span<const int64_t> frames,
                 const std::function<void(size_t index, ImageView pixels)>& take,
                 const CancelFlag& is_cancelled) {
  const Groups groups(clip, frames);
  const std::unique_ptr<FrameReader> reader = clip.reader();
  size_t index = 0;
  const auto take_each = [&](ImageView pixels, bool /*is_damaged*/) {
    for (const int64_t frame = frames[index]; index < frames.size() && frames[index] == frame;)
      take(index++, pixels);
  };
  for (size_t group = 0; group < groups.count(); ++group) {
    reader->read(groups[group], take_each, is_cancelled);
    fail_if_cancelled(is_cancelled);
  }
}

}  // namespace percepta::media
