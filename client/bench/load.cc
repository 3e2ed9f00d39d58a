#include "client/bench/load.h"

#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <absl/time/clock.h>

#include "base/status.h"
#include "client/internal/address.h"
#include "client/internal/credentials.h"
#include "client/internal/endpoint.h"
#include "client/internal/raw_call.h"
#include "client/internal/raw_stream.h"
#include "client/internal/wire.h"

namespace fenc::client {
namespace {

using Clock = Tally::Clock;

// A signal handler can wake nobody, so sleepers look at the flag this often.
constexpr std::chrono::milliseconds kStopCheckInterval(50);

Clock::time_point After(Clock::time_point start, Tally::Seconds delay) {
  return start + std::chrono::duration_cast<Clock::duration>(delay);
}

// Serialised once. Protobuf merges messages that are laid end to end, so a call is two references.
class Messages {
 public:
  absl::Status Prepare(const Workload& workload, size_t slots) {
    for (size_t i = 0; i < workload.request_count(); ++i) {
      FENC_ASSIGN_OR_RETURN(const InferRequest request, workload.Request(i));
      FENC_ASSIGN_OR_RETURN(requests_.emplace_back(),
                            internal::Serialize(internal::ToWire(request)));
    }
    for (size_t slot = 0; slot < slots; ++slot) {
      const InferRequest request{.outputs = workload.Outputs(slot)};
      FENC_ASSIGN_OR_RETURN(outputs_.emplace_back(),
                            internal::Serialize(internal::ToWire(request)));
    }
    return absl::OkStatus();
  }

  grpc::ByteBuffer Next(size_t slot) {
    const std::array parts = {requests_[turn_++ % requests_.size()], outputs_[slot]};
    return {parts.data(), parts[1].size() == 0 ? 1 : parts.size()};
  }

 private:
  std::vector<grpc::Slice> requests_;
  std::vector<grpc::Slice> outputs_;
  std::atomic<size_t> turn_ = 0;
};

// Calls as an application makes them: serialised, balanced, retried and parsed by a Client.
class RetriedCalls {
 public:
  absl::Status Prepare(const ClientOptions& server, const Workload& workload) {
    FENC_ASSIGN_OR_RETURN(client_, Client::Create(server));
    for (size_t i = 0; i < workload.request_count(); ++i) {
      FENC_ASSIGN_OR_RETURN(requests_.emplace_back(), workload.Request(i));
    }
    return absl::OkStatus();
  }

  void StartNext(InferCallback done) {
    client_->InferAsync(requests_[turn_++ % requests_.size()], std::move(done));
  }

 private:
  std::optional<Client> client_;
  std::vector<InferRequest> requests_;
  std::atomic<size_t> turn_ = 0;
};

// What the workers share.
struct Run {
  bool Over(Clock::time_point now) const { return now >= end || stop; }

  void SleepUntil(Clock::time_point time) const {
    for (auto now = Clock::now(); now < time && !stop; now = Clock::now()) {
      std::this_thread::sleep_until(std::min(time, now + kStopCheckInterval));
    }
  }

  const LoadOptions& options;
  const std::atomic<bool>& stop;
  absl::Duration timeout;
  size_t workers;
  std::string path = internal::MethodPath("ModelInfer");
  Messages messages;
  RetriedCalls retried_calls;
  Clock::time_point start;
  Clock::time_point warm;
  Clock::time_point end;
};

// Drives some of the connections. It sends from a thread of its own, which leaves gRPC's threads
// free to read. If they sent too, a flood would keep replies unread until their deadlines passed,
// and the server would be blamed for calls that it had answered in time.
class Worker {
 public:
  Worker(Run& run, size_t index) : run_(run), index_(index) {}

  absl::Status Connect(const std::vector<internal::Address>& addresses,
                       const internal::Credentials& credentials) {
    const LoadOptions& options = run_.options;
    if (options.retry) {
      for (size_t slot = index_; slot < options.concurrency; slot += run_.workers) {
        idle_.push_back(&slots_.emplace_back(Slot{slot}));
      }
      return absl::OkStatus();
    }
    for (size_t i = index_; i < options.connections; i += run_.workers) {
      const internal::Endpoint& endpoint = endpoints_.emplace_back(
          addresses[i % addresses.size()], internal::Balancing::kFirstAddress, credentials);
      FENC_RETURN_IF_ERROR(endpoint.Connect(run_.timeout));
      internal::RawStream* stream =
          options.streaming ? &streams_.emplace_back(endpoint, run_.timeout) : nullptr;
      for (size_t slot = i; slot < options.concurrency; slot += options.connections) {
        idle_.push_back(&slots_.emplace_back(Slot{slot, &endpoint, stream}));
      }
    }
    // So that successive calls at a fixed rate take different connections.
    std::ranges::sort(idle_, {}, &Slot::number);
    return absl::OkStatus();
  }

  // Returns when the run is over and the last reply is in.
  void Drive() {
    run_.options.rate > 0 ? Pace() : KeepSlotsBusy();
    std::unique_lock lock(mutex_);
    slot_freed_.wait(lock, [this] { return idle_.size() == slots_.size(); });
  }

  const Tally& tally() const { return tally_; }
  uint64_t unsent() const { return unsent_; }

 private:
  struct Slot {
    size_t number;
    const internal::Endpoint* endpoint;  // Null if a Client chooses.
    internal::RawStream* stream;
    Clock::time_point due;
  };

  // Waits for a slot with no call in progress. Null once the run is over.
  Slot* TakeIdleSlot() {
    std::unique_lock lock(mutex_);
    slot_freed_.wait(lock, [this] { return !idle_.empty(); });
    if (run_.Over(Clock::now())) return nullptr;
    Slot* slot = idle_.front();
    idle_.pop_front();
    return slot;
  }

  void KeepSlotsBusy() {
    while (Slot* slot = TakeIdleSlot()) Send(*slot, Clock::now());
  }

  // A call that finds no idle slot goes late but keeps its due time, so the wait counts.
  void Pace() {
    prctl(PR_SET_TIMERSLACK, 1);  // The default 50 us would show up as latency.
    const double rate = run_.options.rate;
    for (uint64_t call = index_;; call += run_.workers) {
      const auto due = After(run_.start, Tally::Seconds(static_cast<double>(call) / rate));
      run_.SleepUntil(std::min(due, run_.end));
      if (due >= run_.end || run_.stop) return;

      Slot* slot = TakeIdleSlot();
      if (slot == nullptr) {
        const double calls_left = Tally::Seconds(run_.end - due).count() * rate;
        if (!run_.stop) unsent_ = 1 + static_cast<uint64_t>(calls_left) / run_.workers;
        return;
      }
      Send(*slot, due);
    }
  }

  void Send(Slot& slot, Clock::time_point due) {
    slot.due = due;
    if (run_.options.retry) {
      return run_.retried_calls.StartNext([this, &slot](const absl::StatusOr<InferResult>& result) {
        OnReply(slot, result.status());
      });
    }
    const grpc::ByteBuffer request = run_.messages.Next(slot.number);
    const auto done = [this, &slot](const grpc::Status& status, grpc::ByteBuffer& /*reply*/) {
      OnReply(slot,
              status.ok() ? absl::OkStatus() : slot.endpoint->CallError(status, run_.timeout));
    };
    if (slot.stream != nullptr) return slot.stream->Send(request, done);
    internal::StartRawCall(*slot.endpoint, run_.path, request, absl::Now() + run_.timeout, done);
  }

  void OnReply(Slot& slot, const absl::Status& status) {
    const Clock::time_point now = Clock::now();
    const std::lock_guard lock(mutex_);
    if (!status.ok()) {
      tally_.AddError(status, now);
    } else if (now >= run_.warm) {
      tally_.AddSuccess(now - slot.due);
    }
    idle_.push_back(&slot);
    slot_freed_.notify_one();
  }

  Run& run_;
  size_t index_;
  Tally tally_;
  uint64_t unsent_ = 0;
  std::deque<internal::Endpoint> endpoints_;
  std::deque<Slot> slots_;
  std::mutex mutex_;
  std::condition_variable slot_freed_;
  std::deque<Slot*> idle_;
  std::deque<internal::RawStream> streams_;
};

}  // namespace

absl::StatusOr<LoadResult> RunLoad(const ClientOptions& server, const Workload& workload,
                                   const LoadOptions& options, const std::atomic<bool>& stop) {
  FENC_ASSIGN_OR_RETURN(const auto addresses, internal::ParseAddresses(server.address));
  // The server may well be on this machine, and need the other half.
  const size_t cores = std::thread::hardware_concurrency() / 2;
  Run run{options, stop, server.timeout, std::clamp<size_t>(cores, 1, options.connections)};
  if (options.retry) {
    ClientOptions client = server;
    client.connections = static_cast<int>(options.connections / addresses.size());
    FENC_RETURN_IF_ERROR(run.retried_calls.Prepare(client, workload));
  } else {
    FENC_RETURN_IF_ERROR(run.messages.Prepare(workload, options.concurrency));
  }
  FENC_ASSIGN_OR_RETURN(const auto credentials, internal::LoadCredentials(server));
  std::deque<Worker> workers;
  for (size_t i = 0; i < run.workers; ++i) {
    FENC_RETURN_IF_ERROR(workers.emplace_back(run, i).Connect(addresses, credentials));
  }

  run.start = Clock::now();
  run.warm = After(run.start, options.warmup);
  run.end = After(run.warm, options.duration);
  {
    std::deque<std::jthread> threads;
    for (Worker& worker : workers) threads.emplace_back([&worker] { worker.Drive(); });
  }
  LoadResult result{.elapsed = std::max(Clock::now(), run.warm) - run.warm};
  for (const Worker& worker : workers) {
    result.tally.Merge(worker.tally());
    result.unsent += worker.unsent();
  }
  return result;
}

}  // namespace fenc::client
