#include "runtime/queue.h"

#include <gmock/gmock.h>

#include "base/lru_cache.h"

namespace percepta::runtime {
namespace {

using testing::ElementsAre;

/// A queue with a budget of 100 bytes, which the test serves by hand.
class Queueing : public testing::Test {
 protected:
  /// Each piece takes that many bytes.
  Work& add(const std::string& name, const std::vector<int64_t>& pieces, int64_t bytes = 0) {
    Plan& plan = plans_.emplace_back();
    plan.pieces.resize(pieces.size());
    for (const int64_t piece : pieces) plan.piece_costs.push_back({1, piece});
    plan.cost.flops = static_cast<double>(pieces.size());
    works_.push_back(std::make_shared<Work>(Work{{.plan = &plan, .name = name, .bytes = bytes}}));
    queue_.add({works_.back()});
    return *works_.back();
  }

  /// Such as "a0 a1 b0" for a pass, or "a? b?" for preparing.
  std::string serve(bool fails = false) {
    const std::optional<Turn> turn = queue_.take(false);
    if (!turn) return "idle";
    std::string text;
    for (const auto& [work, pieces, share] : turn->members) {
      if (pieces.empty()) text += ' ' + work->task.name + '?';
      for (const int piece : pieces) text += ' ' + work->task.name + std::to_string(piece);
    }
    queue_.hand_back(*turn, fails ? std::make_exception_ptr(std::bad_alloc()) : nullptr);
    return text.substr(1);
  }

  Queue& queue() { return queue_; }

 private:
  Queue queue_{100, 2};
  std::list<Plan> plans_;
  std::vector<std::shared_ptr<Work>> works_;
};

TEST_F(Queueing, PacksSeparateSubmissionsWithinTheBudget) {
  add("a", {40});
  const Work& b = add("b", {40, 40, 40});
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
  const Work& a = add("a", {10});
  const Work& b = add("b", {10});
  EXPECT_THAT((std::array{serve(), serve(true), serve(true), serve()}),
              ElementsAre("a? b?", "a0 b0", "a0", "b0"));
  EXPECT_TRUE(a.progress.is_finished && a.failure);
  EXPECT_TRUE(b.progress.is_finished && !b.failure);
}

TEST_F(Queueing, ACancelledTaskEndsOnlyOnceItsPassHas) {
  Work& a = add("a", {60});
  Work& b = add("b", {60});
  serve();
  const Turn pass = queue().take(false).value();
  queue().cancel(a);
  queue().cancel(b);
  EXPECT_FALSE(a.progress.is_finished);
  EXPECT_TRUE(b.progress.is_finished);
  EXPECT_FALSE(queue().advance(pass, 0, 0));
  queue().hand_back(pass, nullptr);
  EXPECT_TRUE(a.progress.is_finished);
  EXPECT_EQ(serve(), "idle");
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
