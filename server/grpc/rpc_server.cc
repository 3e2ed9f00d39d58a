#include "server/grpc/rpc_server.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <utility>

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "base/repeat.h"
#include "base/status.h"
#include "server/grpc/channel_settings.h"
#include "server/grpc/connections.h"
#include "server/grpc/health_service.h"
#include "server/grpc/open_calls.h"
#include "server/grpc/service.h"
#include "server/grpc/socket_wait.h"
#include "server/grpc/unix_socket.h"

namespace fenc {
namespace {

// For reflection.
constexpr int kMaxBlockedThreads = 64;
constexpr int kAgedConnectionGraceMs = 3'600'000;
constexpr int kMaxProbeBytes = 4096;

// gRPC holds a message before fenc sees it. Past its quota it cancels calls, so the quota is well
// above what fenc's own limits, which refuse politely, let in.
void SetQuota(const RequestLimits& limits, grpc::ServerBuilder& builder) {
  grpc::ResourceQuota quota;
  quota.Resize(limits.in_flight_bytes +
               int64_t{8} * std::max(limits.request_bytes, RequestLimits::kUsualRequest));
  quota.SetMaxThreads(kMaxBlockedThreads);
  builder.SetResourceQuota(quota);
}

// Raises the limit on open files as far as it may go, and returns it.
int RaiseOpenFileLimit() {
  constexpr rlim_t kPlenty = 1 << 20;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, kPlenty));
  setrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(std::min(limit.rlim_cur, kPlenty));
}

// gRPC closes connections past this number at once. The shares of all listeners leave descriptors
// over, so that a burst of connections stops no model load, probe or scrape.
void LimitConnections(double share_of_open_files, grpc::ServerBuilder& builder) {
  constexpr int kHandshakeMs = 10'000;  // By default a silent connection stays for two minutes.
  builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS,
                             static_cast<int>(share_of_open_files * RaiseOpenFileLimit()));
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMs);
}

// Reflection's streams cannot be asked for a token, and each holds a thread. Linking its library is
// enough to add it to every server.
class WithoutReflection final : public grpc::ServerBuilderOption {
  void UpdateArguments(grpc::ChannelArguments* /*arguments*/) override {}
  void UpdatePlugins(std::vector<std::unique_ptr<grpc::ServerBuilderPlugin>>* plugins) override {
    std::erase_if(*plugins,
                  [](const auto& plugin) { return plugin->name() == "proto_server_reflection"; });
  }
};

std::chrono::nanoseconds CpuTimeOfThread() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

RpcServer::RpcServer(const RpcOptions& options, const ListenerParts& parts)
    : options_(options),
      parts_(parts),
      credentials_(parts.secrets.certificates()),
      streams_(options.max_streams),
      calls_(std::make_unique<OpenCalls>()) {}

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const RpcOptions& options,
                                                            const ListenerParts& parts) {
  // Never released: the last release may wait ten seconds for one of gRPC's idle threads.
  grpc_init();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  std::unique_ptr<RpcServer> self(new RpcServer(options, parts));
  FENC_RETURN_IF_ERROR(self->TakeCertificates());
  FENC_RETURN_IF_ERROR(self->Listen());
  if (options.health_port) FENC_RETURN_IF_ERROR(self->ListenForProbes());
  self->backlog_watcher_ = std::jthread(std::bind_front(&RpcServer::WatchBacklog, self.get()));
  return self;
}

void RpcServer::WatchBacklog(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kPeriod(50);
  constexpr int kRestPerWork = 50;  // So that thousands of connections cost 2% of a core at most.
  SocketWait sockets(port_);
  std::chrono::nanoseconds rest{};
  Repeat(stop, kPeriod, [&] {
    rest -= kPeriod;
    if (rest > std::chrono::nanoseconds::zero()) return;
    const std::chrono::nanoseconds start = CpuTimeOfThread();
    parts_.infer.observer.BacklogMeasured(calls_->UpdateBacklog(sockets.Measure(Clock::now())));
    rest = (CpuTimeOfThread() - start) * kRestPerWork;
  });
}

absl::Status RpcServer::Listen() {
  grpc::ServerBuilder builder;
  ConfigureChannels(parts_.infer.admission.limits().request_bytes, builder);
  SetQuota(parts_.infer.admission.limits(), builder);
  LimitConnections(options_.unix_socket.empty() ? 0.5 : 0.25, builder);
  if (parts_.options.max_connection_age.count() > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS, kAgedConnectionGraceMs);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(
                                                    parts_.options.max_connection_age)
                                                    .count()));
  }
  if (parts_.secrets.tokens().required()) builder.SetOption(std::make_unique<WithoutReflection>());
  const auto credentials = credentials_.Make();
  builder.AddListeningPort(options_.address.ToString(), credentials, &port_);
  if (!options_.unix_socket.empty()) {
    FENC_RETURN_IF_ERROR(CheckUnixSocket(options_.unix_socket));
    builder.AddListeningPort(UriOfUnixSocket(options_.unix_socket), credentials);
  }
  builder.RegisterService(services_.emplace_back(MakeInferenceService(parts_, streams_)).get());
  builder.RegisterService(services_.emplace_back(MakeHealthService(parts_.health)).get());
  builder.SetContextAllocator(calls_->NewAllocator());
  server_ = builder.BuildAndStart();
  return server_ != nullptr ? absl::OkStatus() : options_.address.ExplainFailure("--grpc-port");
}

absl::Status RpcServer::ListenForProbes() {
  const ListenAddress address{options_.address.host, *options_.health_port};
  grpc::ServerBuilder builder;
  ConfigureChannels(0, builder);
  LimitConnections(0.1, builder);
  builder.SetMaxReceiveMessageSize(kMaxProbeBytes);
  builder.SetOption(std::make_unique<WithoutReflection>());
  builder.AddListeningPort(address.ToString(), grpc::InsecureServerCredentials(), &health_port_);
  builder.RegisterService(services_.emplace_back(MakeHealthService(parts_.health)).get());
  builder.SetContextAllocator(calls_->NewAllocator());
  probe_server_ = builder.BuildAndStart();
  return probe_server_ != nullptr ? absl::OkStatus() : address.ExplainFailure("--health-port");
}

RpcServer::~RpcServer() {
  parts_.health.Stop();
  std::vector<grpc::Server*> servers = {server_.get(), probe_server_.get()};
  std::erase(servers, nullptr);
  for (grpc::Server* server : servers) SendGoaway(*server);
  streams_.CloseAll();
  AwaitCallsInProgress();
  for (grpc::Server* server : servers) {
    CutConnections(*server);
    server->Shutdown(std::chrono::system_clock::now());
  }
}

void RpcServer::AwaitCallsInProgress() const {
  // A connection with no call may still have a request on its way, or its client may be frozen.
  constexpr std::chrono::seconds kLongestSilence(2);
  constexpr int64_t kMoreThanPings = 1024;
  constexpr std::chrono::milliseconds kPollingPeriod(5);
  const SocketWait sockets(port_);
  const Clock::time_point start = Clock::now();
  Clock::time_point last_busy = start;
  int64_t received = sockets.BytesReceived();
  while (AnyConnectionIsOpen() && Clock::now() - start < parts_.options.exit_timeout) {
    const int64_t now_received = sockets.BytesReceived();
    // The total also falls, when a connection closes.
    if (calls_->AnyInProgress() || std::abs(now_received - received) > kMoreThanPings) {
      last_busy = Clock::now();
      received = now_received;
    }
    if (Clock::now() - last_busy > kLongestSilence) return;
    std::this_thread::sleep_for(kPollingPeriod);
  }
}

void RpcServer::EndStuckCalls() {
  if (parts_.infer.admission.HasRefused() || parts_.infer.admission.IsCrowded())
    calls_->CancelStuck();
}

}  // namespace fenc
