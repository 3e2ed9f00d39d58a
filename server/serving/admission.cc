#include "server/serving/admission.h"

#include "base/status.h"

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

absl::StatusOr<Admission::Hold> Admission::Admit(const Request& request, int64_t message_bytes,
                                                 std::span<const Hold> own) {
  const Call& call = request.call();
  FENC_RETURN_IF_ERROR(CheckReply(request.output_bytes));
  FENC_RETURN_IF_ERROR(CheckWorkingMemory(call.working_host_bytes()));
  FENC_RETURN_IF_ERROR(CheckWork(call.cpu_cost().cpu + call.cpu_cost().cuda));
  return Reserve(
      message_bytes + request.input_bytes + request.output_bytes + call.working_host_bytes(), own);
}

absl::Status Admission::CheckReply(int64_t bytes) const {
  return CheckLimit("the reply would have", bytes, "bytes", "--max-reply-bytes",
                    limits_.reply_bytes);
}

absl::Status Admission::CheckWorkingMemory(int64_t bytes) const {
  return CheckLimit("the request needs", bytes, "bytes of working memory",
                    "--max-intermediate-bytes", limits_.intermediate_bytes);
}

absl::Status Admission::CheckWork(std::chrono::duration<double> work) const {
  return CheckLimit("the request would take a core about", work.count(), "seconds",
                    "--max-work-seconds", limits_.work.count());
}

absl::StatusOr<Admission::Hold> Admission::Reserve(int64_t bytes, std::span<const Hold> own) {
  int64_t wanted = bytes;
  for (const Hold& hold : own) wanted += *hold;
  const int64_t limit = limits_.in_flight_bytes;
  FENC_RETURN_IF_ERROR(
      CheckLimit("the request would hold", wanted, "bytes", "--max-in-flight-bytes", limit));
  int64_t held = *held_;
  do {
    // Small requests are always about, and must not keep a very large one out for ever.
    const int64_t others = held - (wanted - bytes);
    const int64_t share = others <= limit / 16 ? limit - others : (limit - others) / 2;
    if (wanted > share) {
      refused_ = true;
      return absl::UnavailableError(absl::StrCat(
          "the server is busy: the request would hold ", wanted, " bytes, and others hold ", others,
          " of --max-in-flight-bytes ", limit, "; retry later"));
    }
  } while (!held_->compare_exchange_weak(held, held + bytes));
  return Hold(new int64_t{bytes}, [total = held_](const int64_t* mine) {
    *total -= *mine;
    delete mine;
  });
}

}  // namespace fenc
