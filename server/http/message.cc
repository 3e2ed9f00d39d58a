#include "server/http/message.h"

#include <algorithm>

#include <nlohmann/json.hpp>

namespace fenc {
namespace {

int HttpStatusOf(absl::StatusCode code) {
  using enum absl::StatusCode;
  constexpr std::pair<absl::StatusCode, int> kStatuses[] = {
      {kInvalidArgument, 400}, {kFailedPrecondition, 400}, {kDataLoss, 400},
      {kUnauthenticated, 401}, {kPermissionDenied, 403},   {kNotFound, 404},
      {kAborted, 409},         {kResourceExhausted, 413},  {kCancelled, 499},
      {kUnimplemented, 501},   {kUnavailable, 503},        {kDeadlineExceeded, 504}};
  const auto* found = std::ranges::find(kStatuses, code, &std::pair<absl::StatusCode, int>::first);
  return found != std::end(kStatuses) ? found->second : 500;
}

}  // namespace

HttpReply HttpReply::Of(const absl::Status& error, std::optional<int> status) {
  const nlohmann::json body = {{"error", error.message()}};
  return {status.value_or(HttpStatusOf(error.code())),
          body.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)};
}

void AppendJsonString(std::string_view text, std::string& json) {
  const auto is_plain = [](unsigned char c) { return c >= ' ' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, is_plain)) {
    json.append(1, '"').append(text).append(1, '"');
  } else {
    json += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
}

}  // namespace fenc
