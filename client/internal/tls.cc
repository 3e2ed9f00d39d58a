#include "client/internal/tls.h"

#include <algorithm>
#include <initializer_list>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/internal/errors.h"
#include "client/internal/file_start.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/security/tls_certificate_provider.h"
#include "grpcpp/security/tls_credentials_options.h"

namespace fenc::client::internal {
namespace {

constexpr unsigned kRereadSeconds = 1;

// gRPC would only log such a mistake, and then fail to connect.
absl::Status CheckPem(const std::string& file, absl::string_view role, absl::string_view label) {
  if (file.empty()) return absl::OkStatus();
  const std::string description = absl::StrFormat(R"(the %s "%s")", role, file);
  FENC_TRY_ASSIGN(const std::string text, ReadFileStart(file, description));
  if (!IsRegularFile(file)) return Invalid("%s is reread, so it cannot be a pipe", description);
  if (!absl::StrContains(text, absl::StrFormat("%s-----", label))) {
    return Invalid("%s holds no %s in PEM form", description, label);
  }
  if (absl::StrContains(text, "BEGIN ENCRYPTED") || absl::StrContains(text, ",ENCRYPTED")) {
    return Invalid(R"(%s has a passphrase; remove it with "openssl pkey")", description);
  }
  return absl::OkStatus();
}

// Newer versions of gRPC take a provider for each purpose, and deprecate the older calls.
template <typename Settings>
void WatchFiles(const TlsOptions& options, Settings& settings) {
  const bool roots = !options.ca_cert_file.empty();
  const bool identity = !options.cert_file.empty();
  if (!roots && !identity) return;
  const auto provider = std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
      options.key_file, options.cert_file, options.ca_cert_file, kRereadSeconds);
  if constexpr (requires { settings.set_root_certificate_provider(provider); }) {
    if (roots) settings.set_root_certificate_provider(provider);
    if (identity) settings.set_identity_certificate_provider(provider);
  } else {
    settings.set_certificate_provider(provider);
    if (roots) settings.watch_root_certs();
    if (identity) settings.watch_identity_key_cert_pairs();
  }
}

}  // namespace

bool UsesTls(const TlsOptions& options) {
  return options.enabled || !options.ca_cert_file.empty() || !options.cert_file.empty() ||
         !options.key_file.empty() || !options.server_name.empty();
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> ChannelCredentialsFor(
    const TlsOptions& options) {
  if (!UsesTls(options)) return grpc::InsecureChannelCredentials();
  if (options.cert_file.empty() != options.key_file.empty()) {
    return Invalid("a client certificate and its key go together; give both or neither");
  }
  FENC_TRY(CheckPem(options.ca_cert_file, "CA certificate", "CERTIFICATE"));
  FENC_TRY(CheckPem(options.cert_file, "client certificate", "CERTIFICATE"));
  FENC_TRY(CheckPem(options.key_file, "client key", "PRIVATE KEY"));
  grpc::experimental::TlsChannelCredentialsOptions settings;
  WatchFiles(options, settings);
  return grpc::experimental::TlsCredentials(settings);
}

// gRPC has no codes for these causes, and its words vary with its version and its TLS library.
absl::string_view ConnectionAdvice(const TlsOptions& options, absl::string_view failure) {
  std::string text = absl::AsciiStrToLower(failure);
  std::ranges::replace(text, '_', ' ');
  const auto says = [&text](std::initializer_list<absl::string_view> phrases) {
    return std::ranges::any_of(phrases,
                               [&text](auto phrase) { return absl::StrContains(text, phrase); });
  };
  const bool hung_up = says({"socket closed", "reset by peer", "broken pipe", "end of tcp stream",
                             "tsi data corrupted", "unwrap failed", "alert"});
  if (!UsesTls(options)) {
    if (hung_up) return "the server hung up, as a TLS port does on a plaintext client";
  } else if (says({"certificate verify failed"})) {
    return "the server's certificate is from an unknown CA, or has expired; give the certificate "
           "of the CA that signed it";
  } else if (says({"hostname verification", "not in peer certificate"})) {
    return "the server's certificate is for another name; give that as the TLS server name";
  } else if (says({"wrong version number", "packet length too long"})) {
    return "the server does not use TLS on this port";
  } else if (says({"create security handshaker"})) {
    return "a certificate or key file is damaged, or the key is not the certificate's";
  } else if (hung_up) {
    return options.cert_file.empty()
               ? "the server hung up, as one does that requires a client certificate"
               : "the server hung up, as one does that does not trust the client certificate";
  }
  return "check that the server is running and that this is its gRPC port";
}

}  // namespace fenc::client::internal
