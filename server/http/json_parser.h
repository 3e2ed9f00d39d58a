// simdjson's parsers, which keep their memory from one document to the next.
#pragma once

#include <simdjson.h>

#include <optional>
#include <string_view>

#include "server/http/message.h"

namespace fenc {

static_assert(kBodyPadding >= simdjson::SIMDJSON_PADDING);

// The most that a parser takes for each byte of its text.
inline constexpr int kParserBytesPerByte = 6;

inline constexpr char kBadSyntax[] =
    "a comma, a colon, a quote or a bracket is missing or out of place";

// One at a time on a thread. It throws simdjson_error. kBodyPadding bytes must follow the text.
class JsonDocument {
 public:
  explicit JsonDocument(std::string_view text) {
    constexpr size_t kMostKept = 256 << 10;
    thread_local simdjson::ondemand::parser kept;
    root_ = (text.size() <= kMostKept ? kept : own_.emplace())
                .iterate(text.data(), text.size(), text.size() + kBodyPadding);
  }

  simdjson::ondemand::document& root() { return root_; }

 private:
  std::optional<simdjson::ondemand::parser> own_;
  simdjson::ondemand::document root_;
};

}  // namespace fenc
