// How the server's connections are set up. The benchmark's echo server uses the same.
#pragma once

#include <grpcpp/server_builder.h>

#include "server/protocol/sizes.h"

namespace fenc {

inline constexpr int kMaxCallsPerConnection = 2048;
// What a client may send on one call beyond what the server has asked to read.
inline constexpr int kCallWindowBytes = 4 << 20;

inline void ConfigureChannels(int max_request_bytes, grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(max_request_bytes + kEnvelopeBytes);
  // A client's further calls on the connection wait on its own side.
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection);
  // By default the window grows with gRPC's estimate of the link. A busy server looks like a long
  // link, and each stream that is held back would then buffer a hundred megabytes.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kCallWindowBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kCallWindowBytes);
  // By default a second server would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // By default a client that pings more than once in five minutes is cut off.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 9000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
}

}  // namespace fenc
