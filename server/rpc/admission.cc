#include "server/rpc/admission.h"

#include "kernels/core/status_macros.h"

namespace fenc {
namespace {

template <typename Amount>
absl::Status CheckLimit(const char* what, Amount amount, const char* unit, const char* flag,
                        Amount limit) {
  if (amount <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(what, " ", amount, " ", unit, "; ", flag, " is ",
                                                   limit, "; send smaller batches"));
}

}  // namespace

absl::StatusOr<Admission::Hold> Admission::Admit(const Request& request, int64_t message_bytes) {
  const Binding& binding = *request.binding;
  const std::chrono::duration<double> work = binding.cpu_cost.cpu + binding.cpu_cost.cuda;
  FENC_RETURN_IF_ERROR(CheckReply(request.output_bytes));
  FENC_RETURN_IF_ERROR(CheckLimit("the request needs", binding.scratch_bytes.cpu,
                                  "bytes of working memory", "--max-intermediate-bytes",
                                  limits_.intermediate_bytes));
  FENC_RETURN_IF_ERROR(CheckLimit("the request would take a core about", work.count(), "seconds",
                                  "--max-work-seconds", limits_.work.count()));
  return Reserve(message_bytes + request.input_bytes + request.output_bytes +
                 binding.scratch_bytes.cpu);
}

absl::Status Admission::CheckReply(int64_t bytes) const {
  return CheckLimit("the reply would have", bytes, "bytes", "--max-reply-bytes",
                    limits_.reply_bytes);
}

absl::StatusOr<Admission::Hold> Admission::Reserve(int64_t bytes) {
  const int64_t limit = limits_.in_flight_bytes;
  FENC_RETURN_IF_ERROR(
      CheckLimit("the request would hold", bytes, "bytes", "--max-in-flight-bytes", limit));
  int64_t held = *held_;
  do {
    // Small requests are always about, and must not keep a very large one out for ever.
    const int64_t share = held <= limit / 16 ? limit - held : (limit - held) / 2;
    if (bytes > share) {
      return absl::UnavailableError(absl::StrCat(
          "the server is busy: the request would hold ", bytes, " bytes, and others hold ", held,
          " of --max-in-flight-bytes ", limit, "; retry later"));
    }
  } while (!held_->compare_exchange_weak(held, held + bytes));
  return Hold(nullptr, [total = held_, bytes](void*) { *total -= bytes; });
}

}  // namespace fenc
