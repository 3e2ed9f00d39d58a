#include "server/grpc/infer_call.h"

#include <utility>

#include "base/status.h"
#include "server/grpc/decode.h"
#include "server/serving/inference.h"

namespace fenc {
namespace {

class GrpcExchange final : public Exchange {
 public:
  explicit GrpcExchange(std::unique_ptr<InferCall> call) : call_(std::move(call)) {}

  Clock::time_point arrival() const override { return call_->arrival(); }
  Clock::time_point deadline() const override { return call_->deadline(); }
  bool IsCancelled() const override { return call_->IsCancelled(); }
  CallerTrace trace() const override { return call_->trace(); }

  absl::StatusOr<ModelName> ReadModelName() override {
    const Pieces fragments = call_->Fragments();
    serialised_bytes_ = SizeOf(fragments);
    FENC_RETURN_IF_ERROR(message_.Scan(fragments));
    reply_.fields.set_id(message_.fields().id());
    return ModelName{message_.fields().model_name(), message_.fields().model_version()};
  }

  absl::Status Read(RequestReader& reader) override { return Decode(message_, reader); }

  int64_t message_bytes() const override { return serialised_bytes_ + message_.parsed_bytes(); }

  absl::Status Encode(Response& response) override {
    fenc::Encode(response, reply_);
    return absl::OkStatus();
  }

  void Finish(const absl::Status& status, Response& response) override {
    reply_.holds = std::move(response.holds);
    call_->Finish(status, reply_);
  }

 private:
  const std::unique_ptr<InferCall> call_;
  int64_t serialised_bytes_ = 0;
  RequestMessage message_;
  Reply reply_;
};

}  // namespace

void StartInfer(std::unique_ptr<InferCall> call, const InferParts& parts) {
  StartInference(std::make_unique<GrpcExchange>(std::move(call)), parts);
}

}  // namespace fenc
