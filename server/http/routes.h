// Which of the protocol's calls a URL names. openapi.json describes the same ones.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace fenc {

struct Route {
  enum class Call : uint8_t {
    kNone,
    kNotOffered,  // One of Triton's, for shared memory, tracing or logging.
    kLive,
    kReady,
    kOpenApi,
    kServerMetadata,
    kModelReady,
    kModelMetadata,
    kConfig,
    kStatistics,
    // The rest take POST.
    kInfer,
    kIndex,
    kLoad,
    kUnload,
  };

  static Route Of(std::string_view target);

  bool takes_post() const { return call >= Call::kInfer; }

  Call call = Call::kNone;
  std::string model;
  std::string version;
};

}  // namespace fenc
