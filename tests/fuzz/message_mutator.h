// Mutates protobuf messages field by field. Most changes to their bytes only break the framing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include <google/protobuf/message.h>

namespace fenc {

// Changes the first `size` bytes of `buffer`, and returns their new size. `message` gives the
// schema, and is overwritten. `words` are strings that mean something to the code under test.
size_t MutateMessage(google::protobuf::Message& message, std::span<const std::string> words,
                     std::span<uint8_t> buffer, size_t size, unsigned seed);

}  // namespace fenc
