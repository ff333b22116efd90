#include "runtime/queue.h"

#include <gmock/gmock.h>

#include "base/lru_cache.h"

namespace percepta::runtime {
namespace {

using testing::ElementsAre;

struct Stream final : media::PieceStream {
  int decoded_pieces = 0;
  std::function<void()> when_freed = [] {};

  ~Stream() override { when_freed(); }
  bool is_ready(int index) const override { return index < decoded_pieces; }
  std::optional<Piece> take(int /*index*/, std::chrono::milliseconds /*timeout*/) override {
    return {};
  }
};

/// A queue with a budget of 100 bytes, which the test serves by hand.
class Queueing : public testing::Test {
 protected:
  /// Each piece takes that many bytes.
  TaskState& add(const std::string& name, const std::vector<int64_t>& pieces, int64_t bytes = 0,
                 bool prepares_in_background = false) {
    Plan& plan = plans_.emplace_back();
    plan.pieces.resize(pieces.size());
    for (const int64_t piece : pieces) plan.piece_costs.push_back({1, piece});
    plan.cost.flops = static_cast<double>(pieces.size());
    const auto& state = states_.emplace_back(std::make_shared<TaskState>());
    state->task = {.plan = &plan,
                   .name = name,
                   .prepares_in_background = prepares_in_background,
                   .bytes = bytes};
    if (is_another_caller_) state->caller = {};
    queue_.add({state});
    return *state;
  }
  void become_another_caller() { is_another_caller_ = true; }

  /// Such as "a0 a1 b0" for a pass, or "a? b?" for preparing.
  std::string serve(bool fails = false) {
    const std::optional<Dispatch> dispatch = queue_.take(false);
    if (!dispatch) return "idle";
    std::string text;
    for (const auto& [state, pieces, share] : dispatch->parts) {
      if (pieces.empty()) text += ' ' + state->task.name + '?';
      for (const int piece : pieces) text += ' ' + state->task.name + std::to_string(piece);
    }
    queue_.hand_back(*dispatch, fails ? std::make_exception_ptr(std::bad_alloc()) : nullptr);
    return text.substr(1);
  }

  Queue& queue() { return queue_; }

 private:
  Queue queue_{100, 2};
  bool is_another_caller_ = false;
  std::list<Plan> plans_;
  std::vector<std::shared_ptr<TaskState>> states_;
};

TEST_F(Queueing, PacksSeparateSubmissionsWithinTheBudget) {
  add("a", {40});
  const TaskState& b = add("b", {40, 40, 40});
  add("c", {500});
  EXPECT_THAT((std::array{serve(), serve()}), ElementsAre("a? b? c?", "a0 b0"));
  EXPECT_FALSE(b.progress.is_finished);
  EXPECT_THAT((std::array{serve(), serve(), serve()}), ElementsAre("b1 b2", "c0", "idle"));
  EXPECT_TRUE(b.progress.is_finished);
}

TEST_F(Queueing, PreparesAheadOnlyWithinItsBytes) {
  for (const char* name : {"a", "b", "c"}) add(name, {100}, 300);
  EXPECT_FALSE(queue().has_room());
  EXPECT_THAT((std::array{serve(), serve(), serve(), serve()}),
              ElementsAre("a? b?", "a0", "b0", "c?"));
  EXPECT_TRUE(queue().has_room());
}

TEST_F(Queueing, TriesTheMembersOfAFailedPassAlone) {
  const TaskState& a = add("a", {10});
  const TaskState& b = add("b", {10});
  EXPECT_THAT((std::array{serve(), serve(true), serve(true), serve()}),
              ElementsAre("a? b?", "a0 b0", "a0", "b0"));
  EXPECT_TRUE(a.progress.is_finished && a.failure);
  EXPECT_TRUE(b.progress.is_finished && !b.failure);
}

TEST_F(Queueing, ACancelledTaskEndsOnlyOnceItsPassHas) {
  TaskState& a = add("a", {60});
  TaskState& b = add("b", {60});
  serve();
  const Dispatch pass = queue().take(false).value();
  queue().cancel(a);
  queue().cancel(b);
  EXPECT_FALSE(a.progress.is_finished);
  EXPECT_TRUE(b.progress.is_finished);
  EXPECT_FALSE(queue().advance(pass, 0, 0));
  queue().hand_back(pass, nullptr);
  EXPECT_TRUE(a.progress.is_finished);
  EXPECT_EQ(serve(), "idle");
}

TEST_F(Queueing, CallersTakeTurnsAtEachPass) {
  add("a", {100, 100, 100});
  add("b", {100});
  EXPECT_THAT((std::array{serve(), serve()}), ElementsAre("a? b?", "a0"));
  become_another_caller();
  add("c", {100, 100});
  EXPECT_THAT((std::array{serve(), serve(), serve(), serve(), serve(), serve()}),
              ElementsAre("a1", "c?", "c0", "a2", "c1", "b0"));
}

TEST_F(Queueing, ANewcomerLeadsAPassOfItsOwnAtOnceButNotTwiceInARow) {
  add("a", {90, 90, 90, 90, 90});
  EXPECT_THAT((std::array{serve(), serve(), serve()}), ElementsAre("a?", "a0", "a1"));
  become_another_caller();
  add("b", {10});
  EXPECT_THAT((std::array{serve(), serve()}), ElementsAre("b?", "b0"));
  add("c", {20});
  EXPECT_THAT((std::array{serve(), serve(), serve(), serve()}),
              ElementsAre("a2", "c?", "c0", "a3"));
}

TEST_F(Queueing, OnlyAShortTaskStartsWhileALongOneHoldsTheMemory) {
  add("a", {100, 100, 100}, 900);
  EXPECT_THAT((std::array{serve(), serve()}), ElementsAre("a?", "a0"));
  become_another_caller();
  add("long", {100, 100}, 300);
  add("short", {100}, 300);
  EXPECT_THAT((std::array{serve(), serve(), serve(), serve(), serve()}),
              ElementsAre("a1", "short?", "short0", "a2", "long?"));
}

TEST_F(Queueing, PassesGoOnWhileARecordingIsDecoded) {
  const TaskState& recording = add("a", {100}, 0, true);
  add("b", {100});
  const Dispatch decode = queue().take(false).value();
  EXPECT_EQ(decode.kind, Dispatch::Kind::kBackgroundDecode);
  EXPECT_THAT((std::array{serve(), serve(), serve()}), ElementsAre("b?", "b0", "idle"));
  queue().hand_back(decode, nullptr);
  EXPECT_THAT((std::array{serve(), serve()}), ElementsAre("a?", "a0"));
  EXPECT_TRUE(recording.progress.is_finished);
}

TEST_F(Queueing, AClipIsFreedOutsideTheMutexAndBeforeItsTaskFinishes) {
  TaskState& clip = add("a", {100});
  std::optional<bool> had_finished;
  auto stream = std::make_shared<Stream>();
  stream->when_freed = [&] {
    had_finished = queue().wait(clip, std::chrono::milliseconds(0)).is_finished;
  };
  clip.prepared.stream = std::move(stream);
  queue().cancel(clip);
  EXPECT_EQ(had_finished, false);
  EXPECT_TRUE(clip.progress.is_finished);
}

TEST_F(Queueing, AClipLeadsAPassOnlyOnceItsNextPieceIsDecoded) {
  TaskState& clip = add("a", {10, 10, 10});
  const auto stream = std::make_shared<Stream>();
  clip.prepared.stream = stream;
  EXPECT_THAT((std::array{serve(), serve()}), ElementsAre("a?", "idle"));
  stream->decoded_pieces = 1;
  Dispatch pass = queue().take(false).value();
  EXPECT_FALSE(queue().has_work_of_others(clip));
  become_another_caller();
  add("b", {10});
  EXPECT_TRUE(queue().has_work_of_others(clip));
  queue().shorten(pass.parts.front(), 1);
  queue().hand_back(pass, nullptr);
  EXPECT_THAT((std::array{serve(), serve(), serve()}), ElementsAre("b?", "b0", "idle"));
  stream->decoded_pieces = 3;
  EXPECT_EQ(serve(), "a1 a2");
  EXPECT_TRUE(clip.progress.is_finished);
}

TEST_F(Queueing, APhotoIsDecodedInTheBackgroundOnlyBesideAnotherCaller) {
  add("a", {100}).task.is_slow_to_prepare = true;
  const Dispatch alone = queue().take(false).value();
  EXPECT_EQ(alone.kind, Dispatch::Kind::kPrepare);
  queue().hand_back(alone, nullptr);
  become_another_caller();
  add("b", {100}).task.is_slow_to_prepare = true;
  EXPECT_EQ(queue().take(false).value().kind, Dispatch::Kind::kBackgroundDecode);
  EXPECT_THAT((std::array{serve(), serve()}), ElementsAre("a0", "idle"));
}

TEST_F(Queueing, OneCallersLargeDecodesLeaveRoomForAnothersSmallOne) {
  for (const char* name : {"a", "b", "c"}) add(name, {100}, 400, true);
  for (int thread = 0; thread < 2; ++thread) ASSERT_TRUE(queue().take(false));
  EXPECT_EQ(serve(), "idle");
  become_another_caller();
  add("large", {100}, 400, true);
  add("small", {100, 100}, 200, true);
  EXPECT_THAT((std::array{serve(), serve(), serve(), serve(), serve()}),
              ElementsAre("small?", "small?", "small0", "small1", "idle"));
}

TEST(LruCache, DropsWhatWasUsedLeastLately) {
  LruCache<char, int> cache(10);
  const auto keep = [&](char key, int64_t bytes) {
    cache.keep(key, std::make_shared<int>(), bytes);
  };
  const auto kept = [&] {
    std::string keys = "abcd";
    std::erase_if(keys, [&](char key) { return cache.find(key) == nullptr; });
    return keys;
  };
  keep('a', 4);
  keep('b', 4);
  cache.find('a');
  keep('c', 4);
  EXPECT_EQ(kept(), "ac");
  keep('d', 99);
  EXPECT_EQ(kept(), "d");
}

}  // namespace
}  // namespace percepta::runtime
