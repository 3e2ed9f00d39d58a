// One ModelStreamInfer call. Its requests run side by side, and are answered in their order.
#pragma once

#include "server/grpc/open_streams.h"
#include "server/grpc/transport.h"

namespace fenc {

using StreamReactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

// The reactor deletes itself.
StreamReactor* StartInferStream(CallContext& context, const InferParts& parts, OpenStreams& open,
                                const Authorise& authorise);

}  // namespace fenc
