#include "server/serving/truncation_marker.h"

#include <sys/mman.h>
#include <unistd.h>

#include <gtest/gtest.h>

namespace fenc {
namespace {

TEST(TruncationMarker, SeesShrinkingAndNothingElse) {
  constexpr int64_t kSize = 1 << 16;
  for (const bool grows_again : {true, false}) {
    const int file = memfd_create("region", 0);
    ASSERT_EQ(ftruncate(file, kSize), 0);
    const auto marker = TruncationMarker::Place(file, kSize - 1).value();
    int64_t clients_word = -1;
    ASSERT_EQ(pread(file, &clients_word, 8, kSize - getpagesize()), 8);
    EXPECT_EQ(clients_word, 0);
    ASSERT_EQ(pwrite(file, "rewritten", 9, kSize - getpagesize()), 9);
    ASSERT_EQ(ftruncate(file, 2 * kSize), 0);
    EXPECT_FALSE(marker->WasTruncated());
    ASSERT_EQ(ftruncate(file, kSize / 2), 0);
    ASSERT_EQ(ftruncate(file, grows_again ? kSize : 0), 0);
    EXPECT_TRUE(marker->WasTruncated());
    close(file);
  }
}

}  // namespace
}  // namespace fenc
