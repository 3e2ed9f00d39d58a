// Sends the HTTP request on its standard input again and again, and prints the calls a second.
//
//   fenc-http-load PORT CONNECTIONS SECONDS
//
// The port is on loopback. Each connection has one call in flight.

#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <iostream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <netinet/in.h>
#include <netinet/tcp.h>

namespace {

void Must(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

void ReadReply(int socket, std::string& buffer) {
  constexpr std::string_view kLength = "Content-Length: ";
  const ssize_t first = recv(socket, buffer.data(), buffer.size(), 0);
  Must(first > 0 && buffer.starts_with("HTTP/1.1 200"), "a call failed");
  const size_t size = buffer.find("\r\n\r\n") + 4 +
                      std::stoul(buffer.substr(buffer.find(kLength) + kLength.size(), 20));
  for (size_t got = first; got < size;) {
    const ssize_t more = recv(socket, buffer.data(), buffer.size(), 0);
    Must(more > 0, "a reply was cut short");
    got += more;
  }
}

void Call(const std::stop_token& stop, int port, const std::string& request,
          std::atomic<int64_t>& calls) {
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  Must(client >= 0 &&
           connect(client, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0,
       "cannot connect");
  const int on = 1;
  setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  for (std::string buffer(1 << 20, '\0'); !stop.stop_requested(); ++calls) {
    Must(send(client, request.data(), request.size(), 0) == std::ssize(request), "cannot send");
    ReadReply(client, buffer);
  }
  close(client);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: " << argv[0] << " PORT CONNECTIONS SECONDS < REQUEST\n";
    return 2;
  }
  const std::string request(std::istreambuf_iterator<char>(std::cin), {});
  const std::chrono::duration<double> time(std::stod(argv[3]));
  std::atomic<int64_t> calls = 0;
  std::vector<std::jthread> threads(std::stoi(argv[2]));
  for (std::jthread& thread : threads)
    thread = std::jthread(Call, std::stoi(argv[1]), std::cref(request), std::ref(calls));
  std::this_thread::sleep_for(time / 4);  // A warm-up.
  const int64_t before = calls;
  const auto start = std::chrono::steady_clock::now();
  std::this_thread::sleep_for(time);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  std::cout << static_cast<double>(calls - before) / took.count() << '\n';
}
