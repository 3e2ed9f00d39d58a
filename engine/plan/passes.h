// The passes that make a plan, in the order they run. Each has a file of its own.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/graph/graph.h"
#include "engine/plan/plan.h"

namespace fenc {

// Makes the plan for what is done to each image.
using PlanBody = std::function<absl::StatusOr<Plan>(Graph)>;

struct ParsedGraph {
  Plan plan;
  std::vector<Table> tables;    // One for each of plan.tables.
  std::vector<Fallback> nodes;  // All of the model's, with a reason if one cannot be on a GPU.
};

// Gives every node its meaning and every value its type, and folds constants. It takes the graph so
// that the tables' sources are freed before their indexes are built. With `may_delegate`, the nodes
// that fenc cannot run go to ONNX Runtime.
absl::StatusOr<ParsedGraph> ParseGraph(Graph graph, const TableOptions& options,
                                       const PlanBody& plan_body = nullptr,
                                       bool may_delegate = false);

// Runs image operators on channels-last data where the model transposes into them, and merges
// Transposes that meet.
absl::Status UseChannelsLast(Plan& plan);

// Drops the nodes, constants and tables that no output needs.
void Prune(ParsedGraph& parsed);

// Finds the values that decide shapes, and the nodes that must run to make a binding.
absl::Status MarkParameters(Plan& plan);

// Says which inputs are offsets of lists, and which inputs and outputs have their items.
void FindLists(Plan& plan);

// Nothing if it is proved that requests may be joined along their first axis and their outputs
// split. Otherwise it names the input, node or output at which the proof ends.
std::optional<std::string> WhyNotRowWise(const Plan& plan);

// Says which input, or column of one, each table's keys are computed from, whether the table is
// that feature's vocabulary, and so whether an unknown key refuses a request.
absl::Status NameFeatures(Plan& plan, const TableOptions& options);

// Turns a lookup, a Gather of vectors and their pooling into one step. It is never left out, as
// only such a step finds the vectors that an update has added.
void FuseBags(Plan& plan);

// Turns chains of arithmetic and movement around at most one filter into single steps.
// `in_image_map` says that the plan is the body of one.
void FuseImages(Plan& plan, bool in_image_map = false);

// Turns row-wise chains of picking, arithmetic, lookups and joining into single steps.
void FuseColumns(Plan& plan);

// Puts each node, with its tables, on `target` if it can run there, and gives cuDNN its part.
void Place(Plan& plan, Device target, bool (*has_cudnn)());

// Warns of the nodes that are not on `target`, or that ONNX Runtime runs, or refuses them in the
// name of `strict_option` if that is not empty.
absl::Status ReportFallbacks(ParsedGraph& parsed, Device target, std::string_view strict_option);

// Gives the outputs the sizes that the model declares, where those prove right.
void KeepDeclaredShapes(Plan& plan);

// INTERNAL unless every value is made once, before it is read, and every table exists.
absl::Status Verify(const Plan& plan);

}  // namespace fenc
