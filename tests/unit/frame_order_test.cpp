#include "media/frame_order.h"

#include <gmock/gmock.h>

#include <cmath>

namespace percepta::media {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

TEST(FrameOrder, TwoFieldsInPacketsOfTheirOwnAreOneFrame) {
  const std::vector<PacketFacts> packets{{.time = 0, .picture_order = 0, .is_key = true},
                                         {.time = 1, .is_second_field = true},
                                         {.time = 4, .picture_order = 4},
                                         {.time = 5, .is_second_field = true},
                                         {.time = 2, .picture_order = 2},
                                         {.time = 3, .is_second_field = true}};
  const FrameOrder order(packets, HUGE_VAL);
  EXPECT_THAT(order.ranks, ElementsAre(0, -1, 2, -1, 1, -1));
  EXPECT_THAT(order.frames,
              ElementsAre(FieldsAre(0, 1, 0), FieldsAre(1, 5, 2), FieldsAre(2, 3, 4)));
  EXPECT_EQ(order.reorder_depth, 1);
  EXPECT_FALSE(order.is_repaired);
}

TEST(FrameOrder, PicturesThatReferToMissingOnesAreLeftOut) {
  const std::vector<PacketFacts> packets{{.time = 0},
                                         {.time = 3, .is_key = true},
                                         {.time = 2},
                                         {.time = 5, .is_key = true},
                                         {.time = 4}};
  EXPECT_THAT(FrameOrder(packets, HUGE_VAL).frames,
              ElementsAre(FieldsAre(1, 1, 3), FieldsAre(2, 4, 4), FieldsAre(3, 3, 5)));
}

TEST(FrameOrder, TheContainerDecidesIfTheBitstreamsNumbersRepeat) {
  const std::vector<PacketFacts> packets{{.time = 0, .picture_order = 0, .is_key = true},
                                         {.time = 1, .picture_order = 2},
                                         {.time = 2, .picture_order = 0}};
  EXPECT_THAT(FrameOrder(packets, HUGE_VAL).ranks, ElementsAre(0, 1, 2));
}

TEST(FrameOrder, SlidesFarApartKeepTheirTimes) {
  const std::vector<PacketFacts> packets{{.time = 0, .is_key = true},
                                         {.time = 20},
                                         {.time = 40, .is_key = true},
                                         {.time = 900, .is_key = true}};
  EXPECT_THAT(FrameOrder(packets, 10).frames,
              ElementsAre(FieldsAre(0, 0, 0), FieldsAre(1, 1, 20), FieldsAre(2, 2, 40),
                          FieldsAre(3, 3, 60)));
}

TEST(FrameOrder, SlidesThatAreAllKeyframesKeepTheirTimesToo) {
  const std::vector<PacketFacts> packets{
      {.time = 0, .is_key = true}, {.time = 20, .is_key = true}, {.time = 40, .is_key = true}};
  EXPECT_EQ(FrameOrder(packets, 10).frames.back().time, 40);
}

}  // namespace
}  // namespace percepta::media
