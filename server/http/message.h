// An HTTP request and its reply, apart from the library that carries them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "server/http/routes.h"
#include "server/serving/admission.h"

namespace fenc {

// In Triton's binary extension, it says how much of a body is JSON. The tensors follow that.
inline constexpr char kJsonLengthHeader[] = "Inference-Header-Content-Length";

// The JSON parser reads up to this far past a body's end.
inline constexpr size_t kBodyPadding = 64;

// Its views last until it has been answered.
struct HttpRequest {
  Route route;
  std::string_view authorization;
  std::string_view content_type;
  std::string_view content_encoding;
  std::string_view json_length;
  std::string_view origin;
  std::string_view traceparent;
  std::string_view tracestate;
  std::string_view body;
  std::unique_ptr<char[]> storage;  // Of the body, unless that came in chunks.
  Clock::time_point arrival;        // Of its last byte.
  int socket = -1;
  std::vector<Admission::Hold> holds;  // For the body.
};

struct HttpReply {
  // With the protocol's {"error": ...}. By default the HTTP status is the nearest to the code.
  static HttpReply Of(const absl::Status& error, std::optional<int> status = std::nullopt);

  int status = 200;
  std::string json;
  std::vector<HostBuffer> tensors;  // They follow the JSON.
  std::vector<Admission::Hold> holds;
};

// With its quotes. `text` must be UTF-8.
void AppendJsonString(std::string_view text, std::string& json);

}  // namespace fenc
