// The passes that make a plan, in the order they run. Each has a file of its own.
#pragma once

#include <vector>

#include <absl/status/statusor.h>

#include "server/graph/graph.h"
#include "server/plan/plan.h"

namespace fenc {

struct ParsedGraph {
  Plan plan;
  std::vector<Table> tables;  // One for each of plan.tables.
};

// Gives every node its meaning and every value its type. It takes the graph so that each table's
// source can be freed as soon as the table is built.
absl::StatusOr<ParsedGraph> ParseGraph(Graph graph, const TableOptions& options);

// Runs the nodes whose inputs are all constant.
absl::Status FoldConstants(Plan& plan);

// Runs image operators on channels-last data where the model transposes into them, and merges
// Transposes that meet.
absl::Status UseChannelsLast(Plan& plan);

// Drops the nodes, constants and tables that no output needs.
void Prune(ParsedGraph& parsed);

// Puts each node, with its tables, on `target` if it can run there.
void Place(Plan& plan, Device target);

}  // namespace fenc
