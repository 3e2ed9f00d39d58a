#include "server/serving/admission.h"

#include <gtest/gtest.h>

namespace fenc {
namespace {

using absl::StatusCode;

TEST(Admission, LargeRequestsLeaveRoomForSmallOnesAndGiveItBack) {
  Admission admission({.in_flight_bytes = 1600});
  EXPECT_EQ(admission.Reserve(1601).status().code(), StatusCode::kResourceExhausted);
  std::vector<Admission::Hold> holds = {admission.Reserve(100).value()};
  EXPECT_TRUE(admission.Reserve(1500).ok()) << "a few small ones keep no large one out";
  for (auto hold = admission.Reserve(400); hold.ok(); hold = admission.Reserve(400))
    holds.push_back(*hold);
  EXPECT_EQ(holds.size(), 3);
  EXPECT_EQ(admission.Reserve(400).status().code(), StatusCode::kUnavailable);
  EXPECT_TRUE(admission.Reserve(350).ok());
  holds.clear();
  EXPECT_TRUE(admission.Reserve(1600).ok());
}

TEST(Admission, ARequestIsNotKeptOutByItself) {
  Admission admission({.in_flight_bytes = 1000});
  const Admission::Hold own[] = {admission.Reserve(600).value()};
  EXPECT_TRUE(admission.Reserve(400, own).ok());
  EXPECT_EQ(admission.Reserve(401, own).status().code(), StatusCode::kResourceExhausted);
}

}  // namespace
}  // namespace fenc
