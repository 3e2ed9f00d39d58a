#include "server/rpc/tls.h"

#include <system_error>

#include <grpcpp/security/server_credentials.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "kernels/core/status_macros.h"
#include "server/graph/quote.h"

namespace fenc {
namespace {

constexpr int kRereadSeconds = 1;

absl::Status Explain(const char* flag, const std::filesystem::path& file, const char* expected) {
  const auto error = ERR_get_error();  // The first is the cause.
  ERR_clear_error();
  const char* reason = ERR_reason_error_string(error);
  return Invalid(flag, " ", Quote(file.string()), " is not ", expected, ": ",
                 ERR_SYSTEM_ERROR(error) ? std::generic_category().message(ERR_GET_REASON(error))
                 : reason != nullptr     ? reason
                                         : "it cannot be used");
}

}  // namespace

absl::Status CheckTlsFiles(const TlsOptions& options) {
  if (options.certificate.empty()) return absl::OkStatus();
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_server_method()),
                                                                  SSL_CTX_free);
  // By default an encrypted key would make it ask on the terminal.
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context.get(), options.certificate.c_str()) != 1)
    return Explain("--grpc-server-cert", options.certificate, "a PEM certificate");
  if (SSL_CTX_use_PrivateKey_file(context.get(), options.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return Explain("--grpc-server-key", options.key,
                   "an unencrypted PEM key that matches the certificate");
  }
  if (!options.client_roots.empty() &&
      SSL_CTX_load_verify_file(context.get(), options.client_roots.c_str()) != 1) {
    return Explain("--grpc-root-cert", options.client_roots, "a PEM certificate");
  }
  return absl::OkStatus();
}

std::shared_ptr<grpc::ServerCredentials> MakeCredentials(const TlsOptions& options) {
  if (options.certificate.empty()) return grpc::InsecureServerCredentials();
  namespace tls = grpc::experimental;
  const auto files = std::make_shared<tls::FileWatcherCertificateProvider>(
      options.key, options.certificate, options.client_roots, kRereadSeconds);
  tls::TlsServerCredentialsOptions settings = *tls::TlsServerCredentialsOptions::Create(files);
  if (!options.client_roots.empty()) {
    settings.set_root_certificate_provider(files);
    settings.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(settings);
}

}  // namespace fenc
