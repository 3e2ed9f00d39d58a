// Turns the errors of libpng and libjpeg, whose handlers must not return, into a Status.

#ifndef FENC_CLIENT_IMAGE_ERROR_TRAP_H_
#define FENC_CLIENT_IMAGE_ERROR_TRAP_H_

#include <csetjmp>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace fenc::client {

class ErrorTrap {
 public:
  // A failure jumps out of `calls`, so it must hold no object that has a destructor.
  template <typename Calls>
  absl::Status Run(const Calls& calls) {
    if (setjmp(return_point_) != 0) return error_;
    calls();
    return absl::OkStatus();
  }

  // For a library's callbacks, during Run.
  [[noreturn]] void Fail(absl::string_view problem, absl::string_view detail = "") {
    error_ = absl::InvalidArgumentError(absl::StrCat(problem, detail));
    std::longjmp(return_point_, 1);
  }

  [[noreturn]] void FailTruncated() {
    Fail("truncated: the file ends before the image does; copy or save it again");
  }

 private:
  std::jmp_buf return_point_;
  absl::Status error_;
};

}  // namespace fenc::client

#endif  // FENC_CLIENT_IMAGE_ERROR_TRAP_H_
