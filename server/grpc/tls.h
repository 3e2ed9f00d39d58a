// Keeps gRPC's credentials in step with the server's certificates.
#pragma once

#include <memory>

#include <absl/status/status.h>

#include "server/serving/certificates.h"

namespace grpc {
class ServerCredentials;
namespace experimental {
class InMemoryCertificateProvider;
}
}  // namespace grpc

namespace fenc {

// For one thread at a time.
class RpcCredentials {
 public:
  explicit RpcCredentials(const Certificates& certificates);

  // Gives new connections the certificates that are in force now.
  absl::Status Update();

  // After an Update. They follow each later one.
  std::shared_ptr<grpc::ServerCredentials> Make() const;

 private:
  const Certificates& certificates_;
  const std::shared_ptr<grpc::experimental::InMemoryCertificateProvider> provider_;
  std::shared_ptr<const TlsIdentity> taken_;
};

}  // namespace fenc
