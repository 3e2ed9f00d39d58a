// The least that a server on Boost.Beast can do: it reads each request, and replies with as many
// bytes as its path says. It prints its port, on loopback.

#include <algorithm>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/strand.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;

asio::awaitable<void> Serve(tcp::socket socket) {
  socket.set_option(tcp::no_delay(true));
  boost::beast::flat_buffer buffer;
  buffer.reserve(128 << 10);
  http::response<http::string_body> reply;
  while (true) {
    http::request_parser<http::string_body> parser;
    parser.body_limit(boost::none);
    co_await http::async_read(socket, buffer, parser);
    reply.body().resize(std::stoul(parser.get().target().substr(1)));
    reply.prepare_payload();
    co_await http::async_write(socket, reply);
  }
}

}  // namespace

int main() {
  asio::io_context context;
  tcp::acceptor acceptor(context, {asio::ip::address_v4::loopback(), 0});
  std::cout << acceptor.local_endpoint().port() << '\n' << std::flush;
  const auto work = asio::make_work_guard(context);
  std::vector<std::jthread> threads(std::max(std::thread::hardware_concurrency(), 1U));
  for (std::jthread& thread : threads) thread = std::jthread([&] { context.run(); });
  while (true) {
    tcp::socket socket = acceptor.accept(asio::make_strand(context));
    const auto executor = socket.get_executor();
    asio::co_spawn(executor, Serve(std::move(socket)), asio::detached);
  }
}
