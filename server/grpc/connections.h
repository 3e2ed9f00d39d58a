// Closes a gRPC server's connections without failing a call.
//
// Server::Shutdown sends GOAWAY too, but answers CANCELLED, which clients do not retry, to every
// call that was already on its way. So it is called only after these have closed every connection.
#pragma once

namespace grpc {
class Server;
}

namespace fenc {

// Stops listening, and sends HTTP/2's GOAWAY, upon which clients take their new calls elsewhere.
// Each connection goes on serving, and closes once its last call has ended.
void SendGoaway(grpc::Server& server);

// Of any server in this process.
bool AnyConnectionIsOpen();

// Calls that are still open end with UNAVAILABLE.
void CutConnections(grpc::Server& server);

}  // namespace fenc
