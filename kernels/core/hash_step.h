// The hashes that training libraries put features through. hashes.h computes them.
#pragma once

#include <cstdint>

#include "base/data_type.h"

namespace fenc {

struct HashFunction {
  enum class Algorithm : uint8_t {
    kFingerprint64,  // FarmHash's, which TensorFlow and Keras use.
    kMurmur3,        // The x86 version of 32 bits, which scikit-learn and ML.NET use.
  };

  Algorithm algorithm = Algorithm::kFingerprint64;
  DataType operand = DataType::kBytes;
  DataType result = DataType::kInt64;
  bool of_digits = false;  // An integer is hashed as its decimal text, and not as its own bytes.
  uint64_t parameter = 0;  // Fingerprint64's number of buckets, or Murmur3's seed.
};

// Hashes every element of the input.
struct HashStep {
  int64_t elements = 0;
  HashFunction function;
};

}  // namespace fenc
