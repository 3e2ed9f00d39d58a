#include "client/infer.h"

#include <absl/status/status.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

namespace fenc::client {

absl::StatusOr<Tensor> InferResult::Output(std::string_view name) const {
  std::vector<std::string_view> names;
  for (const Tensor& output : outputs) {
    if (output.name() == name) return output;
    names.emplace_back(output.name());
  }
  return absl::NotFoundError(absl::StrFormat(R"(the reply has no output "%s"; it has [%s])", name,
                                             absl::StrJoin(names, ", ")));
}

}  // namespace fenc::client
