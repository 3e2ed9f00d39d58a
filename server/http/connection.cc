#include "server/http/connection.h"

#include <atomic>
#include <memory>
#include <optional>
#include <utility>

#include <absl/container/inlined_vector.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <boost/asio/any_completion_handler.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/status.h"

namespace fenc {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::awaitable;
using asio::ip::tcp;
using Error = boost::system::error_code;
using Parser = http::request_parser<http::string_body>;
using State = WatchedSocket::State;

constexpr uint32_t kMaxHeadBytes = 32 << 10;
constexpr size_t kSmallRead = 8 << 10;
constexpr size_t kLargeRead = 128 << 10;
// Load balancers keep theirs for up to ten minutes, and should be the ones to close.
constexpr std::chrono::seconds kLongestIdle(620);
constexpr std::chrono::seconds kLongestLinger(2);

class Connection {
 public:
  Connection(tcp::socket socket, const ConnectionParts& parts)
      : socket_(std::move(socket)), parts_(parts), watch_(socket_.native_handle(), parts.open) {}

  static awaitable<void> Run(std::unique_ptr<Connection> self) {
    self->watch_.Enter(State::kIdle, WatchedSocket::kPatience * 2);
    if (const auto identity = self->parts_.listener.secrets.certificates().in_force()) {
      if (co_await self->RefusePlainText()) co_return co_await self->Linger();
      self->tls_.emplace(self->socket_, SSL_new(identity->context.get()));
      co_await self->tls_->async_handshake(asio::ssl::stream_base::server, self->Noting());
    }
    while (!self->error_ && co_await self->ServeOne())
      self->watch_.Enter(State::kIdle, kLongestIdle);
    co_await self->Linger();
  }

 private:
  asio::redirect_error_t<asio::use_awaitable_t<>> Noting() {
    return asio::redirect_error(asio::use_awaitable, error_);
  }

  awaitable<size_t> Receive(asio::mutable_buffer room) {
    return tls_ ? tls_->async_read_some(room, Noting()) : socket_.async_read_some(room, Noting());
  }

  template <typename Buffers>
  awaitable<size_t> Send(const Buffers& buffers) {
    watch_.Enter(State::kWriting);
    const auto note = [this](const Error& error, size_t sent) -> size_t {
      watch_.NoteProgress(static_cast<int64_t>(sent));
      return error ? 0 : 4 * kLargeRead;
    };
    return tls_ ? asio::async_write(*tls_, buffers, note, Noting())
                : asio::async_write(socket_, buffers, note, Noting());
  }

  // OpenSSL would take a request line for the start of a long record, and wait for the rest.
  awaitable<bool> RefusePlainText() {
    char first = 0;
    co_await socket_.async_receive(asio::buffer(&first, 1), tcp::socket::message_peek, Noting());
    if (!absl::ascii_isupper(first)) co_return false;
    const HttpReply reply = HttpReply::Of(Invalid("this port has TLS; use https://"));
    const std::string text = HeadOf(reply, {}, /*stays_open=*/false) + reply.json;
    co_await Send(asio::buffer(text));
    co_return true;
  }

  // Gives the parser what has been received. It stops at the end of the head.
  std::optional<HttpReply> Parse(Parser& parser, const HttpRequest& request) {
    const bool had_head = parser.is_header_done();
    // Some clients end a body with a line break that they do not count.
    const std::string_view received(static_cast<const char*>(buffer_.data().data()),
                                    buffer_.size());
    if (!parser.got_some() && received.starts_with("\r\n")) buffer_.consume(2);
    while (buffer_.size() > 0 && !parser.is_done() && parser.is_header_done() == had_head) {
      Error error;
      buffer_.consume(parser.put(buffer_.data(), error));
      if (error == http::error::need_more && buffer_.size() <= kMaxHeadBytes) break;
      if (error) {
        return parts_.service.Refuse(request, Invalid("this is not HTTP/1.1: ", error.message()),
                                     error == http::error::header_limit ? 431 : 400);
      }
    }
    return std::nullopt;
  }

  static void TakeHead(const Parser::value_type& head, HttpRequest& request) {
    request.route = Route::Of(head.target());
    request.authorization = head[http::field::authorization];
    request.content_type = head[http::field::content_type];
    request.content_encoding = head[http::field::content_encoding];
    request.origin = head[http::field::origin];
    request.json_length = head[kJsonLengthHeader];
    request.traceparent = head["traceparent"];
    request.tracestate = head["tracestate"];
  }

  HttpReply TooSlow(const HttpRequest& request) const {
    const std::string why = absl::StrCat(
        "the request came too slowly: its head has ", WatchedSocket::kPatience.count(),
        " seconds, and so has each ", WatchedSocket::kLeastBytes, " bytes of its body");
    return parts_.service.Refuse(request, absl::DeadlineExceededError(why), 408);
  }

  // These three give a reply if they refuse the request. Otherwise error_ says whether they read
  // it.
  awaitable<std::optional<HttpReply>> ReadHead(Parser& parser, HttpRequest& request) {
    if (buffer_.size() == 0) buffer_.commit(co_await Receive(buffer_.prepare(kSmallRead)));
    if (error_) co_return std::nullopt;
    watch_.Enter(State::kReading);
    while (true) {
      if (std::optional<HttpReply> refusal = Parse(parser, request)) co_return refusal;
      if (parser.is_header_done()) break;
      buffer_.commit(co_await Receive(buffer_.prepare(kSmallRead)));
      if (watch_.timed_out()) co_return TooSlow(request);
      if (error_) co_return std::nullopt;
    }
    TakeHead(parser.get(), request);
    if (!parser.chunked() && parser.get().count(http::field::transfer_encoding) > 0) {
      has_lost_its_place_ = true;
      co_return parts_.service.Refuse(request, Invalid("the only Transfer-Encoding is chunked"));
    }
    co_return parts_.service.CheckHead(request, parser.get().method_string());
  }

  // For a body whose size is known. It goes from the socket straight to where it stays.
  awaitable<std::optional<HttpReply>> ReadBody(const Parser& parser, HttpRequest& request) {
    const uint64_t size = parser.content_length().value_or(0);
    if (std::optional<HttpReply> refusal = parts_.service.MakeRoom(request, size))
      co_return refusal;
    // Binary tensors follow the JSON, and the CPU reads them in place if they are aligned.
    constexpr size_t kAlignment = alignof(std::max_align_t);
    size_t json_bytes = 0;
    const size_t gap =
        absl::SimpleAtoi(request.json_length, &json_bytes) ? -json_bytes % kAlignment : 0;
    request.storage = std::make_unique_for_overwrite<char[]>(gap + size + kBodyPadding);
    asio::mutable_buffer rest(request.storage.get() + gap, size);
    const size_t buffered = asio::buffer_copy(rest, buffer_.data());
    buffer_.consume(buffered);
    rest += buffered;
    if (rest.size() > 0 && ExpectsContinue(parser)) co_await SendContinue();
    while (rest.size() > 0 && !error_) {
      watch_.NoteProgress(static_cast<int64_t>(size - rest.size()));
      rest += co_await Receive(rest);
      if (watch_.timed_out()) co_return TooSlow(request);
    }
    request.body = {request.storage.get() + gap, size};
    co_return std::nullopt;
  }

  awaitable<std::optional<HttpReply>> ReadChunks(Parser& parser, HttpRequest& request) {
    std::string& body = parser.get().body();
    if (ExpectsContinue(parser)) co_await SendContinue();
    while (!error_) {
      body.reserve(body.size() + buffer_.size() + kBodyPadding);
      if (std::optional<HttpReply> refusal = Parse(parser, request)) co_return refusal;
      // A large body is counted in steps, however small its chunks are.
      const size_t counted =
          body.size() - (body.size() > kLargeRead ? body.size() % kLargeRead : 0);
      if (std::optional<HttpReply> refusal = parts_.service.MakeRoom(request, counted))
        co_return refusal;
      if (parser.is_done()) break;
      watch_.NoteProgress(std::ssize(body));
      buffer_.commit(co_await Receive(buffer_.prepare(kLargeRead)));
      if (watch_.timed_out()) co_return TooSlow(request);
    }
    request.body = body;
    co_return std::nullopt;
  }

  static bool ExpectsContinue(const Parser& parser) {
    return absl::EqualsIgnoreCase(parser.get()[http::field::expect], "100-continue");
  }

  awaitable<void> SendContinue() {
    co_await Send(asio::buffer(std::string_view("HTTP/1.1 100 Continue\r\n\r\n")));
    watch_.Enter(State::kReading);
  }

  // A brief request is answered before Handle returns, and then costs no trip through the queue.
  awaitable<HttpReply> Handle(HttpRequest& request) {
    struct Meeting {
      // The reply and the wait for it each arrive once, on any thread. The second resumes.
      void Arrive() {
        if (!one_has_arrived.exchange(true)) return;
        // This may be gone before `post` returns.
        const asio::any_io_executor own = executor;
        asio::post(own, asio::any_completion_handler<void()>(std::move(resume)));
      }

      asio::any_io_executor executor;
      std::atomic<bool> one_has_arrived = false;
      HttpReply reply;
      asio::any_completion_handler<void()> resume;
    } meeting{socket_.get_executor()};
    parts_.service.Handle(request, [&meeting](HttpReply reply) {
      meeting.reply = std::move(reply);
      meeting.Arrive();
    });
    if (!meeting.one_has_arrived) {
      const auto wait = [&meeting](auto resume) {
        meeting.resume = std::move(resume);
        meeting.Arrive();
      };
      co_await asio::async_initiate<const asio::use_awaitable_t<>&, void()>(wait,
                                                                            asio::use_awaitable);
    }
    co_return std::move(meeting.reply);
  }

  bool MayStayOpen() const {
    const ListenerOptions::Seconds age = parts_.listener.options.max_connection_age;
    return !parts_.listener.health.IsDraining() && !watch_.timed_out() && !has_lost_its_place_ &&
           (age.count() == 0 || Clock::now() - opened_ < age);
  }

  static std::string HeadOf(const HttpReply& reply, const Route& route, bool stays_open) {
    size_t size = reply.json.size();
    for (const HostBuffer& tensor : reply.tensors) size += tensor.size();
    const std::string_view reason = reply.status == 499
                                        ? "Client Closed Request"
                                        : http::obsolete_reason(http::int_to_status(reply.status));
    std::string head =
        absl::StrCat("HTTP/1.1 ", reply.status, " ", reason, "\r\nContent-Length: ", size,
                     "\r\nConnection: ", stays_open ? "keep-alive" : "close", "\r\nContent-Type: ");
    head += reply.tensors.empty() ? "application/json" : "application/octet-stream";
    if (!reply.tensors.empty())
      absl::StrAppend(&head, "\r\n", kJsonLengthHeader, ": ", reply.json.size());
    if (reply.status == 401) head += "\r\nWWW-Authenticate: Bearer";
    if (reply.status == 405)
      head += route.takes_post() ? "\r\nAllow: POST" : "\r\nAllow: GET, HEAD";
    return head += "\r\n\r\n";
  }

  // Gives whether the connection is good for another.
  awaitable<bool> ServeOne() {
    Parser parser;
    parser.header_limit(kMaxHeadBytes);
    parser.body_limit(boost::none);
    HttpRequest request{.socket = socket_.native_handle()};
    std::optional<HttpReply> reply = co_await ReadHead(parser, request);
    if (!reply && !error_) {
      auto reading = parser.chunked() ? ReadChunks(parser, request) : ReadBody(parser, request);
      reply = co_await std::move(reading);
    }
    if (!reply && error_) co_return false;
    const bool is_read = !reply || parser.is_done();
    if (!reply) {
      watch_.Enter(State::kWorking);
      request.arrival = Clock::now();
      reply = co_await Handle(request);
    }
    const bool stays_open = is_read && parser.keep_alive() && MayStayOpen();
    const std::string head = HeadOf(*reply, request.route, stays_open);
    absl::InlinedVector<asio::const_buffer, 4> buffers = {asio::buffer(head)};
    if (parser.get().method() != http::verb::head) buffers.push_back(asio::buffer(reply->json));
    for (const HostBuffer& tensor : reply->tensors)
      buffers.emplace_back(tensor.data(), tensor.size());
    co_await Send(std::span<const asio::const_buffer>(buffers));
    co_return stays_open;
  }

  // Closing with bytes unread would reset the connection, and its client could lose the reply.
  awaitable<void> Linger() {
    if (error_ || watch_.timed_out()) co_return;
    watch_.Enter(State::kWriting, kLongestLinger);
    // Without TLS's own close, a client cannot tell this from a cut.
    if (tls_) co_await tls_->async_shutdown(Noting());
    ::shutdown(socket_.native_handle(), SHUT_WR);
    do {
      co_await socket_.async_read_some(buffer_.prepare(kLargeRead), Noting());
    } while (!error_ && !watch_.timed_out());
  }

  tcp::socket socket_;
  std::optional<asio::ssl::stream<tcp::socket&>> tls_;
  const ConnectionParts parts_;
  WatchedSocket watch_;
  const Clock::time_point opened_ = Clock::now();
  boost::beast::flat_buffer buffer_;
  Error error_;
  bool has_lost_its_place_ = false;  // Where the next request starts is not known.
};

}  // namespace

void StartConnection(tcp::socket socket, const ConnectionParts& parts) {
  const auto executor = socket.get_executor();
  asio::co_spawn(executor, Connection::Run(std::make_unique<Connection>(std::move(socket), parts)),
                 asio::detached);
}

}  // namespace fenc
