#include "client/internal/tls.h"

#include <algorithm>
#include <array>
#include <string>

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>

#include "base/status.h"
#include "client/internal/file_start.h"

namespace fenc::client::internal {
namespace {

constexpr unsigned kRereadSeconds = 1;

// gRPC would only log such a mistake, and then fail to connect.
absl::Status CheckPem(const std::string& file, std::string_view role, std::string_view label) {
  if (file.empty()) return absl::OkStatus();
  const std::string description = absl::StrFormat(R"(the %s "%s")", role, file);
  FENC_ASSIGN_OR_RETURN(const std::string text, ReadFileStart(file, description));
  if (!IsRegularFile(file)) return Invalid(description, " is reread, so it cannot be a pipe");
  if (!absl::StrContains(text, absl::StrFormat("%s-----", label))) {
    return Invalid(description, " holds no ", label, " in PEM form");
  }
  if (absl::StrContains(text, "BEGIN ENCRYPTED") || absl::StrContains(text, ",ENCRYPTED")) {
    return Invalid(description, " has a passphrase; remove it with \"openssl pkey\"");
  }
  return absl::OkStatus();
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
  FENC_RETURN_IF_ERROR(CheckPem(options.ca_cert_file, "CA certificate", "CERTIFICATE"));
  FENC_RETURN_IF_ERROR(CheckPem(options.cert_file, "client certificate", "CERTIFICATE"));
  FENC_RETURN_IF_ERROR(CheckPem(options.key_file, "client key", "PRIVATE KEY"));
  grpc::experimental::TlsChannelCredentialsOptions settings;
  if (!options.ca_cert_file.empty() || !options.cert_file.empty()) {
    const auto files = std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
        options.key_file, options.cert_file, options.ca_cert_file, kRereadSeconds);
    if (!options.ca_cert_file.empty()) settings.set_root_certificate_provider(files);
    if (!options.cert_file.empty()) settings.set_identity_certificate_provider(files);
  }
  return grpc::experimental::TlsCredentials(settings);
}

// gRPC gives all of these the one code UNAVAILABLE, and tells them apart only in words. These are
// the words of the pinned gRPC and OpenSSL, and the TLS tests fail if a new version changes them.
std::string_view ConnectionAdvice(const TlsOptions& options, std::string_view failure) {
  const auto says = [&](std::string_view phrase) {
    return absl::StrContainsIgnoreCase(failure, phrase);
  };
  const bool hung_up = std::ranges::any_of(
      std::array{"socket closed", "reset by peer", "broken pipe", "end of tcp stream",
                 "TSI_DATA_CORRUPTED", "unwrap failed", "alert"},
      says);
  if (!UsesTls(options)) {
    if (hung_up) return "the server hung up, as a TLS port does on a plaintext client";
  } else if (says("certificate verify failed")) {
    return "the server's certificate is from an unknown CA, or has expired; give the certificate "
           "of the CA that signed it";
  } else if (says("hostname verification")) {
    return "the server's certificate is for another name; give that as the TLS server name";
  } else if (says("wrong version number") || says("packet length too long")) {
    return "the server does not use TLS on this port";
  } else if (says("create security handshaker")) {
    return "a certificate or key file is damaged, or the key is not the certificate's";
  } else if (hung_up) {
    return options.cert_file.empty()
               ? "the server hung up, as one does that requires a client certificate"
               : "the server hung up, as one does that does not trust the client certificate";
  }
  return "check that the server is running and that this is its gRPC port";
}

}  // namespace fenc::client::internal
