#include "server/serving/certificates.h"

#include <string_view>
#include <utility>
#include <vector>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include "base/quote.h"
#include "base/status.h"
#include "server/serving/secret_file.h"

namespace fenc {
namespace {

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

absl::StatusOr<std::string> ReadPem(const char* flag, const std::filesystem::path& file,
                                    const std::string& in_force) {
  if (file.empty()) return "";
  FENC_ASSIGN_OR_RETURN(SecretFile secret, ReadSecretFile(flag, file));
  if (EndsInTheMiddle(secret.text))
    return Invalid(flag, " ", Quote(file.string()), " is cut short, or is not PEM");
  if (secret.has_writer && !in_force.empty() && secret.text != in_force)
    return Invalid(flag, " ", Quote(file.string()), " is still being written");
  return std::move(secret.text);
}

}  // namespace

// This is also the check for gRPC, which would accept files that it cannot use, and then fail every
// handshake.
absl::StatusOr<std::shared_ptr<SSL_CTX>> Certificates::ContextOf(const Pem& pem,
                                                                 const Pem& old) const {
  std::shared_ptr<SSL_CTX> owned(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* const context = owned.get();
  const std::vector<Owned<X509>> chain = ParseCertificates(pem.chain);
  bool is_usable = !chain.empty() && SSL_CTX_use_certificate(context, chain[0].get()) == 1;
  for (size_t i = 1; i < chain.size(); ++i)
    is_usable &= SSL_CTX_add1_chain_cert(context, chain[i].get()) == 1;
  if (!is_usable) return Explain(kChainFlag, files_.certificate, "a PEM certificate");
  if (old.chain.starts_with(pem.chain) && chain.size() < ParseCertificates(old.chain).size()) {
    return Invalid(kChainFlag, " ", Quote(files_.certificate.string()),
                   " has lost the end of its chain; if that is meant, restart the server");
  }
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(StreamOf(pem.key).get(), nullptr, NoPassword, nullptr),
      EVP_PKEY_free);
  if (key == nullptr || X509_check_private_key(chain[0].get(), key.get()) != 1 ||
      SSL_CTX_use_PrivateKey(context, key.get()) != 1)
    return Explain(kKeyFlag, files_.key, "an unencrypted PEM key that matches the certificate");
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  if (files_.client_roots.empty()) return owned;
  const std::vector<Owned<X509>> roots = ParseCertificates(pem.client_roots);
  if (roots.empty()) return Explain(kRootsFlag, files_.client_roots, "a PEM certificate");
  for (const Owned<X509>& root : roots) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root.get());
    SSL_CTX_add_client_CA(context, root.get());
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // Without one, a client that tries to resume a session fails.
  constexpr unsigned char kSessions[] = "fenc";
  SSL_CTX_set_session_id_context(context, kSessions, sizeof(kSessions));
  return owned;
}

absl::Status Certificates::Read() {
  if (files_.certificate.empty()) return absl::OkStatus();
  const Pem old = in_force_ != nullptr ? in_force_->pem : Pem();
  Pem pem;
  FENC_ASSIGN_OR_RETURN(pem.chain, ReadPem(kChainFlag, files_.certificate, old.chain));
  FENC_ASSIGN_OR_RETURN(pem.key, ReadPem(kKeyFlag, files_.key, old.key));
  FENC_ASSIGN_OR_RETURN(pem.client_roots,
                        ReadPem(kRootsFlag, files_.client_roots, old.client_roots));
  if (in_force_ != nullptr && pem == old) return absl::OkStatus();
  FENC_ASSIGN_OR_RETURN(std::shared_ptr<SSL_CTX> context, ContextOf(pem, old));
  const std::lock_guard lock(mutex_);
  in_force_ = std::make_shared<const TlsIdentity>(TlsIdentity{std::move(pem), std::move(context)});
  return absl::OkStatus();
}

std::shared_ptr<const TlsIdentity> Certificates::in_force() const {
  const std::lock_guard lock(mutex_);
  return in_force_;
}

}  // namespace fenc
