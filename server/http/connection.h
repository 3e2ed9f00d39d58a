// One HTTP/1.1 connection, from its handshake to its close.
#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "server/http/open_connections.h"
#include "server/http/service.h"

namespace fenc {

struct ConnectionParts {
  const ListenerParts& listener;
  HttpService& service;
  OpenConnections& open;
};

// It goes on by itself, on the socket's executor, which must be a strand.
void StartConnection(boost::asio::ip::tcp::socket socket, const ConnectionParts& parts);

}  // namespace fenc
