// The tokens and the certificates, which every listener shares.
#pragma once

#include <filesystem>

#include <absl/status/status.h>

#include "server/models/observer.h"
#include "server/serving/certificates.h"
#include "server/serving/tokens.h"

namespace fenc {

struct SecretOptions {
  TlsOptions tls;
  std::filesystem::path token_file;
};

class Secrets {
 public:
  explicit Secrets(const SecretOptions& options)
      : tokens_(options.token_file), certificates_(options.tls) {}

  const Tokens& tokens() const { return tokens_; }
  const Certificates& certificates() const { return certificates_; }

  absl::Status ReadAtStart();

  // Takes up changed files, and logs once what is wrong with them. For one thread at a time.
  void Reread(ServerObserver& observer);

 private:
  Tokens tokens_;
  Certificates certificates_;
  absl::Status token_problem_;
  absl::Status tls_problem_;
};

}  // namespace fenc
