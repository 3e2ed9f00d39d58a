#include "client/cli/models_command.h"

#include <utility>
#include <vector>

#include "client/cli/terminal.h"

namespace fenc::client {

absl::Status RunModels(const Client& client, std::ostream& out) {
  const absl::StatusOr<std::vector<ModelStatus>> models = client.Models();
  if (!models.ok()) return models.status();

  std::vector<TableRow> rows = {{"NAME", "VERSION", "STATE", "REASON"}};
  for (const ModelStatus& model : *models) {
    rows.push_back({model.name, model.version, model.state, model.reason});
  }
  out << FormatTable(std::move(rows));
  return absl::OkStatus();
}

}  // namespace fenc::client
