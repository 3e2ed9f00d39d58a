// Reads an inference's body: JSON, JSON and then binary tensors, or one input's bytes alone.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "server/http/message.h"
#include "server/serving/request_reader.h"

namespace fenc {

// What a request says of its reply.
struct ReplyForm {
  bool IsBinary(size_t output) const {
    return (output < binary.size() ? binary[output] : std::nullopt).value_or(all_binary);
  }

  std::optional<std::string> id;
  bool all_binary = false;
  std::vector<std::optional<bool>> binary;  // For each output that it names.
};

absl::Status Decode(const HttpRequest& request, RequestReader& reader, ReplyForm& form);

}  // namespace fenc
