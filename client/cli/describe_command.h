// `fenc describe`: shows a model's inputs, outputs and plan.
#pragma once

#include <ostream>
#include <string>

#include <absl/status/status.h>

#include "client/client.h"

namespace fenc::client {

struct DescribeArguments {
  ModelId model;
  std::string format = "text";  // Or "json".
};

absl::Status RunDescribe(const Client& client, const DescribeArguments& arguments,
                         std::ostream& out);

}  // namespace fenc::client
