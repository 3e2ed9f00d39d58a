// The server's certificate, and whose certificates it accepts.
#pragma once

#include <filesystem>
#include <memory>

#include <absl/status/status.h>

namespace grpc {
class ServerCredentials;
}

namespace fenc {

// All are PEM files. With no certificate there is no TLS.
struct TlsOptions {
  std::filesystem::path certificate;
  std::filesystem::path key;
  std::filesystem::path client_roots;  // With these, clients need certificates too.
};

// gRPC would start with files that it cannot use, and then fail every handshake.
absl::Status CheckTlsFiles(const TlsOptions& options);

// They follow the files as those change.
std::shared_ptr<grpc::ServerCredentials> MakeCredentials(const TlsOptions& options);

}  // namespace fenc
