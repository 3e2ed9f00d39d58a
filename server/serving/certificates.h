// The server's certificate, and whose certificates it accepts.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>

#include <absl/status/statusor.h>
#include <openssl/types.h>

namespace fenc {

// All are PEM files. With no certificate there is no TLS.
struct TlsOptions {
  std::filesystem::path certificate;
  std::filesystem::path key;
  std::filesystem::path client_roots;  // With these, clients need certificates too.
};

struct Pem {
  bool operator==(const Pem&) const = default;

  std::string chain;
  std::string key;
  std::string client_roots;
};

struct TlsIdentity {
  Pem pem;
  std::shared_ptr<SSL_CTX> context;  // The same, for a listener that uses OpenSSL itself.
};

// The last set of files that could be used together.
class Certificates {
 public:
  explicit Certificates(TlsOptions files) : files_(std::move(files)) {}

  // After a failure, nothing has changed. For one thread at a time.
  absl::Status Read();

  // For new connections. Null if there is no TLS. For any thread.
  std::shared_ptr<const TlsIdentity> in_force() const;

 private:
  absl::StatusOr<std::shared_ptr<SSL_CTX>> ContextOf(const Pem& pem, const Pem& old) const;

  const TlsOptions files_;
  mutable std::mutex mutex_;
  std::shared_ptr<const TlsIdentity> in_force_;
};

}  // namespace fenc
