// Reads the parts of Triton's config.pbtxt that decide a model's answers.
#pragma once

#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "engine/repository/settings.h"

namespace fenc {

// Whether the text names any such part, outside comments and strings. If not, it need not even be
// valid.
bool MayDecideAnswers(std::string_view config);

// Adds them to `settings`, whose own choice of versions wins.
absl::Status ApplyTritonConfig(std::string_view config, Settings& settings);

}  // namespace fenc
