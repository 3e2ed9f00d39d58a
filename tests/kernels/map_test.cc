#include <algorithm>
#include <vector>

#include "tests/support/target_test.h"

namespace fenc {
namespace {

class MapTest : public TargetTest {
 protected:
  // `axes` are those of a dense tensor, in any order.
  void Check(int element_size, const std::vector<MapAxis>& axes) {
    int64_t elements = 1;
    for (const MapAxis& axis : axes) elements *= axis.size;
    std::vector<uint8_t> input(elements * element_size);
    for (uint8_t& byte : input) byte = random();

    std::vector<uint8_t> expected;
    for (int64_t element = 0; element < elements; ++element) {
      int64_t offset = 0;
      int64_t rest = element;
      for (auto axis = axes.rbegin(); axis != axes.rend(); rest /= axis->size, ++axis) {
        offset += rest % axis->size * axis->stride;
      }
      std::copy_n(&input[offset * element_size], element_size, std::back_inserter(expected));
    }
    const StepResult result =
        RunStep(MapStep::Of(element_size, axes), {BufferOf(input)}, {std::ssize(input)});
    ASSERT_TRUE(VectorOf<uint8_t>(result.outputs[0]) == expected);
  }
};

TEST_P(MapTest, RandomPermutationsOfEveryRankAndWidth) {
  for (int round = 0; round < 180; ++round) {
    SCOPED_TRACE(round);
    const int rank = round % (kMaxStepAxes + 1);
    std::vector<MapAxis> axes(rank);
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; --axis) {
      axes[axis] = {Uniform(1, rank <= 3 ? 24 : 4), stride};
      stride *= axes[axis].size;
    }
    // Half the time the innermost axis stays put, which allows wide accesses.
    std::shuffle(axes.begin(), axes.end() - (rank > 0 ? Uniform(0, 1) : 0), random);
    Check(1 << Uniform(0, 3), axes);
  }
}

TEST_P(MapTest, LongRuns) {
  for (const int element_size : {1, 2, 4, 8}) Check(element_size, {{3, 96}, {5, 288}, {96, 1}});
}

TEST_P(MapTest, MoreElementsThanOneGridCovers) { Check(1, {{1201, 1}, {1001, 1201}}); }

FENC_TEST_ON(MapTest, AllTargets());

}  // namespace
}  // namespace fenc
