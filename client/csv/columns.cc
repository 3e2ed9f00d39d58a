#include "client/csv/columns.h"

#include <algorithm>

#include "base/status.h"

namespace fenc::client {

absl::StatusOr<InputColumns> ColumnsOfInputs(const frames::Schema& model,
                                             const std::vector<std::string>& named) {
  InputColumns columns;
  FENC_ASSIGN_OR_RETURN(columns.layout, frames::LayOutInputs(model, named, "--columns"));
  columns.wanted.names = columns.layout.names();
  columns.wanted.advice =
      named.empty() ? absl::StrCat("name the columns in a header as the model does, or list the ",
                                   columns.wanted.names.size(), " to use with --columns")
                    : "correct --columns";
  return columns;
}

std::vector<std::string> NamesOf(const std::vector<OutputColumn>& columns) {
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), &OutputColumn::name);
  return names;
}

}  // namespace fenc::client
