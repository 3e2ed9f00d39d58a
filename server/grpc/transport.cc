#include "server/grpc/transport.h"

#include <chrono>
#include <string>

#include <google/protobuf/io/coded_stream.h>

namespace fenc {
namespace {

using google::protobuf::io::CodedOutputStream;

// A smaller output is copied, so that a slow reader holds no pinned memory for its sake.
constexpr int64_t kMinUncopiedBytes = 32 << 10;

// What precedes a field of bytes on the wire.
std::string FieldHeader(int field, int64_t size) {
  constexpr int kLengthDelimited = 2;
  uint8_t header[16];
  uint8_t* end = CodedOutputStream::WriteTagToArray(field << 3 | kLengthDelimited, header);
  end = CodedOutputStream::WriteVarint64ToArray(size, end);
  return {header, end};
}

template <typename Bytes>
grpc::Slice SliceHolding(Bytes bytes, const Reply& reply) {
  using Held = std::pair<Bytes, std::vector<Admission::Hold>>;
  auto* held = new Held(std::move(bytes), reply.holds);
  return {held->first.data(), static_cast<size_t>(held->first.size()),
          [](void* sent) { delete static_cast<Held*>(sent); }, held};
}

// gRPC gives the deadline on the wall clock, which may jump.
Clock::time_point DeadlineOf(const CallContext& context) {
  constexpr std::chrono::hours kAsGoodAsNone(24 * 365);
  const auto left = context.deadline() - std::chrono::system_clock::now();
  return left > kAsGoodAsNone ? Clock::time_point::max() : Clock::now() + left;
}

class UnaryInferCall final : public GrpcInferCall {
 public:
  UnaryInferCall(CallContext& context, const grpc::ByteBuffer& request, grpc::ByteBuffer& response,
                 grpc::ServerUnaryReactor& reactor)
      : GrpcInferCall(context, request, context.arrival()),
        response_(response),
        reactor_(reactor) {}

  void Finish(const absl::Status& status, Reply& reply) override {
    if (status.ok()) Serialise(reply).Swap(&response_);
    context().StartSending(static_cast<int64_t>(response_.Length()));
    reactor_.Finish(ToGrpc(status));
  }

 private:
  grpc::ByteBuffer& response_;
  grpc::ServerUnaryReactor& reactor_;
};

}  // namespace

GrpcInferCall::GrpcInferCall(CallContext& context, const grpc::ByteBuffer& request,
                             Clock::time_point arrival)
    : InferCall(arrival, DeadlineOf(context)), context_(context) {
  context.StartHandling();
  // It fails only for a buffer with no message, which then parses as an empty one.
  request.Dump(&slices_).IgnoreError();
}

Pieces GrpcInferCall::Fragments() const {
  Pieces fragments;
  for (const grpc::Slice& slice : slices_)
    fragments.emplace_back(reinterpret_cast<const char*>(slice.begin()), slice.size());
  return fragments;
}

grpc::ByteBuffer Serialise(const Reply& reply, std::optional<int> as_field) {
  std::vector<grpc::Slice> slices;
  std::string copied = reply.fields.SerializeAsString();
  for (const HostBuffer& output : reply.raw_outputs) {
    copied +=
        FieldHeader(inference::ModelInferResponse::kRawOutputContentsFieldNumber, output.size());
    if (output.size() < kMinUncopiedBytes) {
      copied.append(output.data<char>(), output.data<char>() + output.size());
    } else {
      slices.emplace_back(std::exchange(copied, {}));
      slices.push_back(SliceHolding(output, reply));
    }
  }
  if (!copied.empty()) slices.push_back(SliceHolding(std::move(copied), reply));
  if (as_field) {
    int64_t size = 0;
    for (const grpc::Slice& slice : slices) size += static_cast<int64_t>(slice.size());
    slices.emplace(slices.begin(), FieldHeader(*as_field, size));
  }
  return {slices.data(), slices.size()};
}

grpc::ServerUnaryReactor* StartUnaryInfer(CallContext& context, const grpc::ByteBuffer& request,
                                          grpc::ByteBuffer& response, const InferParts& parts) {
  grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
  StartInfer(std::make_unique<UnaryInferCall>(context, request, response, *reactor), parts);
  return reactor;
}

}  // namespace fenc
