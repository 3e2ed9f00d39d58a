#include "server/grpc/connections.h"

#include <string>

#include <grpc/grpc.h>
#include <grpc/support/alloc.h>
#include <grpcpp/server.h>
#include <grpcpp/support/byte_buffer.h>
#include <nlohmann/json.hpp>

// Two methods of grpc_core::Server, which gRPC exports for its own tests but has no public call
// for. The toolchain pins gRPC's version; with one that lacks them, the server does not link.
void CoreStopListening(grpc_server* server) __asm__("_ZN9grpc_core6Server13StopListeningEv");
void CoreSendGoaways(grpc_server* server) __asm__("_ZN9grpc_core6Server11SendGoawaysEv");

namespace fenc {
namespace {

nlohmann::json ParseAndFree(char* channelz_reply) {
  if (channelz_reply == nullptr) return {};
  nlohmann::json parsed = nlohmann::json::parse(channelz_reply);
  gpr_free(channelz_reply);
  return parsed;
}

}  // namespace

void SendGoaway(grpc::Server& server) {
  // Those methods need gRPC's execution context on the stack, which only its own functions can put
  // there. Freeing a byte buffer does, and calls its slice's destructor from inside.
  const auto send = [](void* core_server) {
    CoreStopListening(static_cast<grpc_server*>(core_server));
    CoreSendGoaways(static_cast<grpc_server*>(core_server));
  };
  grpc::Slice slice(nullptr, 0, send, server.c_server());
  const grpc::ByteBuffer last_owner(&slice, 1);
  slice = {};
}

bool AnyConnectionIsOpen() {
  nlohmann::json servers = ParseAndFree(grpc_channelz_get_servers(0));
  for (const nlohmann::json& server : servers["server"]) {
    const intptr_t id = std::stol(server.at("ref").at("serverId").get<std::string>());
    if (!ParseAndFree(grpc_channelz_get_server_sockets(id, 0, 1))["socketRef"].empty()) return true;
  }
  return false;
}

void CutConnections(grpc::Server& server) { grpc_server_cancel_all_calls(server.c_server()); }

}  // namespace fenc
