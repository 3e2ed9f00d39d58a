// The server's certificate, and whose certificates it accepts.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

namespace grpc {
class ServerCredentials;
namespace experimental {
class InMemoryCertificateProvider;
}
}  // namespace grpc

namespace fenc {

// All are PEM files. With no certificate there is no TLS.
struct TlsOptions {
  std::filesystem::path certificate;
  std::filesystem::path key;
  std::filesystem::path client_roots;  // With these, clients need certificates too.
};

// The last set of files that could be used together. For one thread at a time.
class Certificates {
 public:
  explicit Certificates(TlsOptions files);

  // Gives new connections the files as they are now. After a failure, nothing has changed.
  absl::Status Read();

  // They follow each later Read.
  std::shared_ptr<grpc::ServerCredentials> MakeCredentials() const;

 private:
  struct Pem {
    bool operator==(const Pem&) const = default;

    std::string chain;
    std::string key;
    std::string client_roots;
  };

  absl::StatusOr<std::string> ReadPem(const char* flag, const std::filesystem::path& file,
                                      const std::string& in_force) const;
  absl::Status Check(const Pem& pem) const;

  const TlsOptions files_;
  const std::shared_ptr<grpc::experimental::InMemoryCertificateProvider> provider_;
  Pem in_force_;
};

}  // namespace fenc
