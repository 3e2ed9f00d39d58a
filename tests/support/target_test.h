// A fixture that runs each test on every back end, on every SIMD instruction set, and on several
// threads.
#pragma once

#include <cstdint>
#include <memory>
#include <ostream>
#include <random>
#include <span>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "engine/runtime/backend.h"
#include "kernels/table/index.h"

namespace fenc {

struct Target {
  friend void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

  std::string name;
  Device device = Device::kCpu;
  int64_t instruction_set = 0;  // A Highway target.
  int shares = 1;               // How many every step is cut into, for three threads to run.
};

std::vector<Target> AllTargets();
// The best instruction set, and CUDA.
std::vector<Target> EachDevice();

template <typename T>
HostBuffer BufferOf(const std::vector<T>& values) {
  return HostBuffer::Of(values);
}

template <typename T>
std::vector<T> VectorOf(const HostBuffer& buffer) {
  const std::span<const T> elements(buffer.data<T>(), buffer.size() / sizeof(T));
  return {elements.begin(), elements.end()};
}

struct StepResult {
  std::vector<HostBuffer> outputs;
  StepStatus status;
};

// With no GPU the CUDA cases are skipped, or fail if FENC_REQUIRE_GPU is set.
class TargetTest : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Outputs start poisoned, and each buffer is an allocation of its own for the sanitizers to
  // guard.
  StepResult RunStep(const Step& step, const std::vector<HostBuffer>& inputs,
                     const std::vector<int64_t>& output_bytes, const Index* index = nullptr);

  int64_t Uniform(int64_t least, int64_t most) {
    return std::uniform_int_distribution<int64_t>(least, most)(random);
  }

  Backends backends;
  std::mt19937_64 random{20261225};
};

#define FENC_TEST_ON(suite, targets) \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::ValuesIn(targets), testing::PrintToStringParamName())

}  // namespace fenc
