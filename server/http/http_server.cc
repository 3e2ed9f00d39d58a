#include "server/http/http_server.h"

#include <sys/resource.h>

#include <algorithm>
#include <future>
#include <thread>
#include <vector>

#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <netinet/tcp.h>

#include "base/repeat.h"
#include "server/http/connection.h"

namespace fenc {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using Cut = OpenConnections::Cut;
using Error = boost::system::error_code;

// A thread that parses a large body must leave others for the probes.
constexpr int kLeastThreads = 4;
constexpr std::chrono::milliseconds kSweepPeriod(250);

// gRPC's listeners may have 60% of them.
int64_t MaxConnections() {
  rlimit open_files{};
  getrlimit(RLIMIT_NOFILE, &open_files);
  return static_cast<int64_t>(open_files.rlim_cur / 4);
}

bool SetOptions(tcp::socket& socket) {
  // Linux would otherwise take megabytes of a reply and wake the writer only when many have gone,
  // which would make a steady reader look stalled.
  constexpr int kMostUnsent = WatchedSocket::kLeastBytes;
  // Some sandboxes lack the option, and are served without it.
  setsockopt(socket.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &kMostUnsent,
             sizeof(kMostUnsent));
  Error error;
  return !socket.set_option(tcp::no_delay(true), error);
}

class Listener final : public HttpServer {
 public:
  explicit Listener(const ListenerParts& parts) : parts_(parts), service_(parts) {}

  ~Listener() override {
    if (threads_.empty()) return;
    std::promise<void> closed;
    asio::post(acceptor_.get_executor(), [&] {
      acceptor_.close();
      closed.set_value();
    });
    closed.get_future().wait();
    // An idle connection's next request may be on its way.
    constexpr std::chrono::seconds kLongestSilence(1);
    for (const Clock::time_point start = Clock::now(); open_.size() > 0;) {
      const Clock::duration waited = Clock::now() - start;
      open_.Sweep(waited > parts_.options.exit_timeout ? Cut::kAll
                  : waited > kLongestSilence           ? Cut::kLateAndIdle
                                                       : Cut::kLate);
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    context_.stop();
  }

  int port() const override { return acceptor_.local_endpoint().port(); }

  bool Listen(const std::string& host, int port, bool both_families) try {
    const tcp::endpoint endpoint =
        *tcp::resolver(context_)
             .resolve(host, std::to_string(port), tcp::resolver::numeric_service)
             .begin();
    acceptor_.close();
    acceptor_.open(endpoint.protocol());
    acceptor_.set_option(tcp::acceptor::reuse_address(true));
    if (both_families) acceptor_.set_option(asio::ip::v6_only(false));
    acceptor_.bind(endpoint);
    acceptor_.listen();
    return true;
  } catch (const boost::system::system_error&) {
    return false;
  }

  void Run(int threads) {
    Accept();
    threads_.reserve(threads + 1);
    for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { context_.run(); });
    threads_.emplace_back([this](const std::stop_token& stop) {
      Repeat(stop, kSweepPeriod, [this] { open_.Sweep(Cut::kLate); });
    });
  }

 private:
  void Accept() {
    if (!acceptor_.is_open()) return;
    acceptor_.async_accept(asio::make_strand(context_), [this](Error error, tcp::socket socket) {
      if (error) {
        // With no descriptor left, trying again at once would spin.
        pause_.expires_after(std::chrono::milliseconds(20));
        return pause_.async_wait([this](const Error&) { Accept(); });
      }
      if (acceptor_.is_open() && open_.size() < max_connections_ && SetOptions(socket))
        StartConnection(std::move(socket), {parts_, service_, open_});
      Accept();
    });
  }

  const ListenerParts parts_;
  const int64_t max_connections_ = MaxConnections();
  OpenConnections open_;
  // Never freed: a worker that has answered the last request may still hold one of its strands.
  asio::io_context& context_ = *new asio::io_context;
  HttpService service_;
  tcp::acceptor acceptor_{asio::make_strand(context_)};
  asio::steady_timer pause_{acceptor_.get_executor()};
  std::vector<std::jthread> threads_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const ListenAddress& address,
                                                              int cores,
                                                              const ListenerParts& parts) {
  auto listener = std::make_unique<Listener>(parts);
  // Like gRPC, take either wildcard to mean both families, where the machine has both.
  const bool is_wildcard = address.host == "0.0.0.0" || address.host == "::";
  if (!(is_wildcard && listener->Listen("::", address.port, true)) &&
      !listener->Listen(address.host, address.port, false))
    return address.ExplainFailure("--http-port");
  listener->Run(std::max(cores, kLeastThreads));
  return listener;
}

}  // namespace fenc
