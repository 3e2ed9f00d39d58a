#include "server/http/routes.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include <absl/strings/strip.h>

namespace fenc {
namespace {

using enum Route::Call;
using Ending = std::pair<std::string_view, Route::Call>;

constexpr Ending kWholePaths[] = {
    {"/v2", kServerMetadata},         {"/v2/health/live", kLive},
    {"/v2/health/ready", kReady},     {"/v2/models/stats", kStatistics},
    {"/v2/repository/index", kIndex}, {"/openapi.json", kOpenApi}};
constexpr Ending kAfterModel[] = {{"/infer", kInfer},      {"", kModelMetadata},
                                  {"/ready", kModelReady}, {"/config", kConfig},
                                  {"/stats", kStatistics}, {"/trace/setting", kNotOffered}};
constexpr std::string_view kOthersOfTriton[] = {"/v2/systemsharedmemory/", "/v2/cudasharedmemory/",
                                                "/v2/trace/", "/v2/logging"};
constexpr Ending kInRepository[] = {{"/load", kLoad}, {"/unload", kUnload}};

template <size_t kSize>
Route::Call Find(const Ending (&endings)[kSize], std::string_view rest) {
  for (const auto& [path, call] : endings) {
    if (path == rest) return call;
  }
  return kNone;
}

// Takes the path up to its next slash, and undoes its percent-encoding.
std::string TakeSegment(std::string_view& path) {
  std::string segment;
  while (!path.empty() && path[0] != '/') {
    uint8_t byte = 0;
    const bool is_escape =
        path[0] == '%' && path.size() >= 3 &&
        std::from_chars(path.data() + 1, path.data() + 3, byte, 16).ptr == path.data() + 3;
    segment += is_escape ? static_cast<char>(byte) : path[0];
    path.remove_prefix(is_escape ? 3 : 1);
  }
  return segment;
}

}  // namespace

Route Route::Of(std::string_view target) {
  std::string_view path = absl::StripSuffix(target.substr(0, target.find('?')), "/");
  Route route{Find(kWholePaths, path)};
  if (route.call != kNone) return route;
  if (absl::ConsumePrefix(&path, "/v2/models/")) {
    route.model = TakeSegment(path);
    if (absl::ConsumePrefix(&path, "/versions/")) route.version = TakeSegment(path);
    route.call = Find(kAfterModel, path);
  } else if (absl::ConsumePrefix(&path, "/v2/repository/models/")) {
    route.model = TakeSegment(path);
    route.call = Find(kInRepository, path);
  } else if (std::ranges::any_of(kOthersOfTriton,
                                 [&](auto start) { return path.starts_with(start); })) {
    route.call = kNotOffered;
  }
  return route;
}

}  // namespace fenc
