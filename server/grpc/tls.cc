#include "server/grpc/tls.h"

#include <string_view>
#include <utility>
#include <vector>

#include <grpcpp/security/server_credentials.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include "base/quote.h"
#include "base/status.h"
#include "server/serving/secret_file.h"

namespace fenc {
namespace {

namespace tls = grpc::experimental;

constexpr const char* kChainFlag = "--grpc-server-cert";
constexpr const char* kKeyFlag = "--grpc-server-key";
constexpr const char* kRootsFlag = "--grpc-root-cert";

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Owned<BIO> StreamOf(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free_all};
}

// By default an encrypted key would make OpenSSL ask on the terminal.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*user*/) { return 0; }

// Empty unless every certificate is whole.
std::vector<Owned<X509>> ParseCertificates(const std::string& pem) {
  std::vector<Owned<X509>> certificates;
  const Owned<BIO> stream = StreamOf(pem);
  while (X509* next = PEM_read_bio_X509_AUX(stream.get(), nullptr, NoPassword, nullptr))
    certificates.emplace_back(next, X509_free);
  if (certificates.empty() || ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
    return {};
  ERR_clear_error();
  return certificates;
}

// OpenSSL skips what is between blocks, and so would take a file that was cut in the first line of
// a block, or whose end is still a hole, for a shorter whole one.
bool EndsInTheMiddle(std::string_view pem) {
  const std::string_view last_line = pem.substr(pem.rfind('\n') + 1);
  return pem.find('\0') != std::string_view::npos ||
         (last_line.starts_with('-') && !last_line.starts_with("-----END "));
}

absl::Status Explain(const char* flag, const std::filesystem::path& file, const char* expected) {
  const char* reason = ERR_reason_error_string(ERR_get_error());  // The first is the cause.
  ERR_clear_error();
  return Invalid(flag, " ", Quote(file.string()), " is not ", expected, ": ",
                 reason != nullptr ? reason : "it cannot be used");
}

}  // namespace

Certificates::Certificates(TlsOptions files)
    : files_(std::move(files)), provider_(std::make_shared<tls::InMemoryCertificateProvider>()) {}

absl::StatusOr<std::string> Certificates::ReadPem(const char* flag,
                                                  const std::filesystem::path& file,
                                                  const std::string& in_force) const {
  if (file.empty()) return "";
  FENC_ASSIGN_OR_RETURN(SecretFile secret, ReadSecretFile(flag, file));
  if (EndsInTheMiddle(secret.text))
    return Invalid(flag, " ", Quote(file.string()), " is cut short, or is not PEM");
  if (secret.has_writer && !in_force.empty() && secret.text != in_force)
    return Invalid(flag, " ", Quote(file.string()), " is still being written");
  return std::move(secret.text);
}

// gRPC would accept files that it cannot use, and then fail every handshake.
absl::Status Certificates::Check(const Pem& pem) const {
  const Owned<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  const std::vector<Owned<X509>> chain = ParseCertificates(pem.chain);
  if (chain.empty() || SSL_CTX_use_certificate(context.get(), chain[0].get()) != 1)
    return Explain(kChainFlag, files_.certificate, "a PEM certificate");
  if (in_force_.chain.starts_with(pem.chain) &&
      chain.size() < ParseCertificates(in_force_.chain).size()) {
    return Invalid(kChainFlag, " ", Quote(files_.certificate.string()),
                   " has lost the end of its chain; if that is meant, restart the server");
  }
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(StreamOf(pem.key).get(), nullptr, NoPassword, nullptr),
      EVP_PKEY_free);
  if (key == nullptr || X509_check_private_key(chain[0].get(), key.get()) != 1)
    return Explain(kKeyFlag, files_.key, "an unencrypted PEM key that matches the certificate");
  if (!files_.client_roots.empty() && ParseCertificates(pem.client_roots).empty())
    return Explain(kRootsFlag, files_.client_roots, "a PEM certificate");
  return absl::OkStatus();
}

absl::Status Certificates::Read() {
  if (files_.certificate.empty()) return absl::OkStatus();
  Pem pem;
  FENC_ASSIGN_OR_RETURN(pem.chain, ReadPem(kChainFlag, files_.certificate, in_force_.chain));
  FENC_ASSIGN_OR_RETURN(pem.key, ReadPem(kKeyFlag, files_.key, in_force_.key));
  FENC_ASSIGN_OR_RETURN(pem.client_roots,
                        ReadPem(kRootsFlag, files_.client_roots, in_force_.client_roots));
  if (!in_force_.chain.empty() && pem == in_force_) return absl::OkStatus();
  FENC_RETURN_IF_ERROR(Check(pem));
  if (!pem.client_roots.empty()) FENC_RETURN_IF_ERROR(provider_->UpdateRoot(pem.client_roots));
  FENC_RETURN_IF_ERROR(provider_->UpdateIdentityKeyCertPair(
      std::vector<tls::IdentityKeyOrSignerCertPair>{{pem.key, pem.chain}}));
  in_force_ = std::move(pem);
  return absl::OkStatus();
}

std::shared_ptr<grpc::ServerCredentials> Certificates::MakeCredentials() const {
  if (files_.certificate.empty()) return grpc::InsecureServerCredentials();
  tls::TlsServerCredentialsOptions settings = *tls::TlsServerCredentialsOptions::Create(provider_);
  if (!files_.client_roots.empty()) {
    settings.set_root_certificate_provider(provider_);
    settings.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(settings);
}

}  // namespace fenc
