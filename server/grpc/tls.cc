#include "server/grpc/tls.h"

#include <utility>
#include <vector>

#include <grpcpp/security/server_credentials.h>

#include "base/status.h"

namespace fenc {

namespace tls = grpc::experimental;

RpcCredentials::RpcCredentials(const Certificates& certificates)
    : certificates_(certificates),
      provider_(std::make_shared<tls::InMemoryCertificateProvider>()) {}

absl::Status RpcCredentials::Update() {
  if (const auto now = certificates_.in_force(); std::exchange(taken_, now) == now)
    return absl::OkStatus();
  const Pem& pem = taken_->pem;
  if (!pem.client_roots.empty()) FENC_RETURN_IF_ERROR(provider_->UpdateRoot(pem.client_roots));
  return provider_->UpdateIdentityKeyCertPair(
      std::vector<tls::IdentityKeyOrSignerCertPair>{{pem.key, pem.chain}});
}

std::shared_ptr<grpc::ServerCredentials> RpcCredentials::Make() const {
  if (taken_ == nullptr) return grpc::InsecureServerCredentials();
  tls::TlsServerCredentialsOptions settings = *tls::TlsServerCredentialsOptions::Create(provider_);
  if (!taken_->pem.client_roots.empty()) {
    settings.set_root_certificate_provider(provider_);
    settings.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(settings);
}

}  // namespace fenc
