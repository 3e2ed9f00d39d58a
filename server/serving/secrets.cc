#include "server/serving/secrets.h"

#include <utility>

#include <spdlog/spdlog.h>

#include "base/status.h"

namespace fenc {
namespace {

void LogIfNew(const absl::Status& problem, absl::Status& last, const char* consequence) {
  if (std::exchange(last, problem) != problem && !problem.ok())
    spdlog::error("{}; {}", std::string(problem.message()), consequence);
}

}  // namespace

absl::Status Secrets::ReadAtStart() {
  FENC_RETURN_IF_ERROR(certificates_.Read());
  FENC_RETURN_IF_ERROR(tokens_.Read());
  if (tokens_.required() && certificates_.in_force() == nullptr)
    spdlog::warn("without --grpc-server-cert, bearer tokens cross the network in the clear");
  return absl::OkStatus();
}

void Secrets::Reread(ServerObserver& observer) {
  LogIfNew(tokens_.Read(), token_problem_, "the earlier tokens stay");
  LogIfNew(certificates_.Read(), tls_problem_, "the earlier certificates stay");
  observer.SecretsReread(token_problem_.ok(), tls_problem_.ok());
}

}  // namespace fenc
