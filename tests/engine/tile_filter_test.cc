#include <array>
#include <bit>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "engine/ops/filter_builder.h"

namespace fenc {
namespace {

// DepthToSpace by 2, from [16, 64, width, 12].
LoweredStep Shuffle(int64_t width, DataType type = DataType::kUint8) {
  FilterBuilder builder({type, {16, 64, width, 12}});
  EXPECT_TRUE(builder.Reshape(Shape{16, 64, width, 2, 2, 3}));
  EXPECT_TRUE(builder.Transpose(Shape{0, 1, 3, 2, 4, 5}));
  return builder.Finish();
}

const FilterTiles& TilesOf(const LoweredStep& lowered) {
  return std::get<FilterStep>(lowered.step).tiles;
}

TEST(TileFilter, EveryLaneHasOneThreadThatFindsItsInputAmongTheTilesColumns) {
  for (const int32_t width : {88, 220, 256, 1004}) {
    const LoweredStep lowered = Shuffle(width);
    const FilterTiles& tiles = TilesOf(lowered);
    const Word* words = lowered.coefficients.data<Word>();
    std::vector<int32_t> sources(size_t{12} * width, -1);
    for (int32_t i = 0; i < tiles.count * tiles.threads; ++i) {
      const auto thread =
          std::bit_cast<TileThread>(words[tiles.WordOf(FilterTiles::kThreadField, 0, i)]);
      ASSERT_GE(thread.first_column, 0);
      ASSERT_LE(thread.first_column + tiles.columns, 12 * width);
      if (thread.first_lane == TileThread::kIdle) continue;
      int32_t lane = thread.first_lane;
      const Word places = words[tiles.WordOf(FilterTiles::kFirstTapField, 0, i)];
      for (const uint16_t place : BitCast<std::array<uint16_t, FilterTiles::kLanes>>(places)) {
        ASSERT_LT(place, tiles.columns);
        ASSERT_EQ(std::exchange(sources.at(lane++), thread.first_column + place), -1);
      }
    }
    for (int32_t lane = 0; lane < 12 * width; ++lane) {
      const int32_t along = lane % (6 * width);
      ASSERT_EQ(sources[lane], along / 6 * 12 + lane / (6 * width) * 6 + along % 6) << width;
    }
  }
}

TEST(TileFilter, AShuffleStagesLittleMoreThanItWrites) {
  for (const int32_t width : {256, 1004}) {
    const FilterTiles tiles = TilesOf(Shuffle(width));
    EXPECT_NEAR(tiles.count * tiles.columns, 12 * width, 3 * width);
  }
}

TEST(TileFilter, SmallStepsUnalignedRowsAndFloatsHaveNoTiles) {
  EXPECT_EQ(TilesOf(Shuffle(64)).count, 0);
  EXPECT_EQ(TilesOf(Shuffle(255)).count, 0);
  EXPECT_EQ(TilesOf(Shuffle(256, DataType::kFp32)).count, 0);
}

}  // namespace
}  // namespace fenc
