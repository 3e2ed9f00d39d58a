// The Open Inference Protocol's calls.
#pragma once

#include <memory>

#include "server/grpc/open_streams.h"
#include "server/serving/listener_parts.h"

namespace grpc {
class Service;
}

namespace fenc {

std::unique_ptr<grpc::Service> MakeInferenceService(const ListenerParts& parts,
                                                    OpenStreams& streams);

}  // namespace fenc
