#include "server/grpc/health_service.h"

#include <optional>
#include <string>

#include "proto/health.grpc.pb.h"
#include "server/grpc/open_calls.h"

namespace fenc {
namespace {

using Question = grpc::health::v1::HealthCheckRequest;
using Answer = grpc::health::v1::HealthCheckResponse;
using Stubs = grpc::health::v1::Health;

Answer::ServingStatus StatusOf(const std::string& service, const Health::State& state) {
  if (service == "liveness") return state.live ? Answer::SERVING : Answer::NOT_SERVING;
  if (!service.empty() && service != "readiness") return Answer::SERVICE_UNKNOWN;
  return state.ready ? Answer::SERVING : Answer::NOT_SERVING;
}

// Sends the status, and again whenever it changes. It deletes itself.
class WatchCall final : public grpc::ServerWriteReactor<Answer>, public Health::Watcher {
 public:
  WatchCall(std::string service, Health& health) : service_(std::move(service)), health_(health) {
    health_.AddWatcher(*this);
  }

  void See(const Health::State& state) override {
    std::unique_lock lock(mutex_);
    latest_ = StatusOf(service_, state);
    ending_ |= state.stopping;
    Advance(std::move(lock));
  }

  void OnWriteDone(bool ok) override {
    std::unique_lock lock(mutex_);
    writing_ = false;
    ending_ |= !ok;
    Advance(std::move(lock));
  }

  void OnCancel() override {
    std::unique_lock lock(mutex_);
    ending_ = true;
    Advance(std::move(lock));
  }

  void OnDone() override {
    health_.RemoveWatcher(*this);
    delete this;
  }

 private:
  void Advance(std::unique_lock<std::mutex> lock) {
    if (writing_ || finished_) return;
    if (sent_.status() != latest_) {
      sent_.set_status(latest_);
      writing_ = true;
      StartWrite(&sent_);
    } else if (ending_) {
      finished_ = true;
      lock.unlock();  // OnDone may follow at once, on any thread.
      Finish({grpc::UNAVAILABLE, "the server is stopping"});
    }
  }

  const std::string service_;
  Health& health_;
  std::mutex mutex_;
  Answer::ServingStatus latest_ = Answer::UNKNOWN;
  Answer sent_;
  bool writing_ = false;
  bool ending_ = false;
  bool finished_ = false;
};

class HealthService final : public Stubs::CallbackService {
 public:
  explicit HealthService(Health& health) : health_(health) {}

  grpc::ServerUnaryReactor* Check(grpc::CallbackServerContext* context, const Question* question,
                                  Answer* answer) override {
    answer->set_status(StatusOf(question->service(), health_.Now()));
    CallContext::Of(*context).StartSending(0);
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(answer->status() == Answer::SERVICE_UNKNOWN
                        ? grpc::Status(grpc::NOT_FOUND, "the names are liveness and readiness")
                        : grpc::Status::OK);
    return reactor;
  }

  grpc::ServerWriteReactor<Answer>* Watch(grpc::CallbackServerContext* context,
                                          const Question* question) override {
    CallContext::Of(*context).StartHandling();
    return new WatchCall(question->service(), health_);
  }

 private:
  Health& health_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeHealthService(Health& health) {
  return std::make_unique<HealthService>(health);
}

}  // namespace fenc
