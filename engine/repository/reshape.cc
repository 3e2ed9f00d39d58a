#include "engine/repository/reshape.h"

#include <algorithm>
#include <map>
#include <set>

#include <absl/strings/str_join.h>

#include "base/quote.h"
#include "base/status.h"

namespace fenc {
namespace {

constexpr int64_t kOpset = 13;

std::string ToText(const Shape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

std::vector<int64_t> FreeAxes(const Shape& shape) {
  std::vector<int64_t> axes;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == kFreeDim) axes.push_back(axis);
  }
  return axes;
}

// The product of the fixed sizes between each free dimension and the next. Two shapes hold the same
// elements in the same rows just when these are equal.
absl::StatusOr<std::vector<int64_t>> Runs(const Shape& shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 1 && size != kFreeDim; }))
    return Invalid(ToText(shape), " has a size that is neither positive nor -1");
  FENC_RETURN_IF_ERROR(CheckSize({DataType::kUint8, shape}));
  std::vector<int64_t> runs = {1};
  for (const int64_t size : shape) {
    if (size == kFreeDim) runs.push_back(1);
    if (size != kFreeDim) runs.back() *= size;
  }
  return runs;
}

// Checks the shapes against each other and the model's own, whose fixed sizes they then take.
absl::Status Fit(const TensorType& declared, PortReshape& reshape) {
  FENC_ASSIGN_OR_RETURN(const auto outer_runs, Runs(reshape.outer));
  FENC_ASSIGN_OR_RETURN(const auto inner_runs, Runs(reshape.inner));
  if (outer_runs != inner_runs) {
    return Invalid(ToText(reshape.outer), " and ", ToText(reshape.inner),
                   " do not hold the same elements");
  }
  if (declared.any_rank) return absl::OkStatus();
  const auto agree = [](int64_t a, int64_t b) { return a == b || a == kFreeDim || b == kFreeDim; };
  if (!std::ranges::equal(declared.shape, reshape.inner, agree))
    return Invalid("it is ", ToText(reshape.inner), ", but the model has ", ToText(declared.shape));
  const std::vector<int64_t> outer_axes = FreeAxes(reshape.outer);
  const std::vector<int64_t> inner_axes = FreeAxes(reshape.inner);
  for (size_t i = 0; i < inner_axes.size(); ++i)
    reshape.outer[outer_axes[i]] = reshape.inner[inner_axes[i]] = declared.shape[inner_axes[i]];
  return CheckSize({declared.dtype, reshape.outer});
}

class Wrapper {
 public:
  explicit Wrapper(Graph& graph) : graph_(graph) {
    for (GraphInput& input : graph.inputs) inputs_[input.name] = &input;
    for (GraphOutput& output : graph.outputs) outputs_[output.name] = &output;
    for (const auto& [name, input] : inputs_) names_.insert(name);
    for (const auto& [name, constant] : graph.constants) names_.insert(name);
    for (const Node& node : graph.nodes) {
      names_.insert(node.name);
      names_.insert(node.outputs.begin(), node.outputs.end());
    }
  }

  bool Has(const PortReshape& port) const {
    return port.is_input ? inputs_.contains(port.name) : outputs_.contains(port.name);
  }

  // The port keeps its name, and the model's own value gets a new one.
  absl::Status Wrap(PortReshape port) {
    if (inputs_.contains(port.name) && outputs_.contains(port.name))
      return Unsupported("it is both an input and an output");
    const std::string inner = NewName(port.name);
    if (!renamed_.emplace(port.name, inner).second) return Invalid("it is given twice");
    if (port.is_input) {
      TensorType& type = inputs_[port.name]->type;
      FENC_RETURN_IF_ERROR(Fit(type, port));
      type = {type.dtype, port.outer};
      AddReshape(port.name, port.outer, inner, port.inner, before_);
    } else {
      std::optional<TensorType>& type = outputs_[port.name]->declared_type;
      FENC_RETURN_IF_ERROR(Fit(type.value_or(TensorType{.any_rank = true}), port));
      if (type) type = TensorType{type->dtype, port.outer};
      AddReshape(inner, port.inner, port.name, port.outer, after_);
    }
    return absl::OkStatus();
  }

  void Finish() {
    Rename(graph_.nodes);
    for (const auto& [name, inner] : renamed_) {
      auto constant = graph_.constants.extract(name);
      if (!constant.empty()) graph_.constants[inner] = std::move(constant.mapped());
    }
    graph_.nodes.insert(graph_.nodes.begin(), before_.begin(), before_.end());
    graph_.nodes.insert(graph_.nodes.end(), after_.begin(), after_.end());
  }

 private:
  void Rename(std::string& name) const {
    if (const auto found = renamed_.find(name); found != renamed_.end()) name = found->second;
  }

  // A subgraph reads the values around it by their names.
  void Rename(std::vector<Node>& nodes) const {
    for (Node& node : nodes) {
      for (std::string& name : node.inputs) Rename(name);
      for (std::string& name : node.outputs) Rename(name);
      for (auto& [key, attribute] : node.attributes) {
        auto* subgraph = std::get_if<Subgraph>(&attribute);
        if (subgraph == nullptr) continue;
        Graph body = **subgraph;
        Rename(body.nodes);
        for (GraphOutput& output : body.outputs) Rename(output.name);
        *subgraph = std::make_shared<const Graph>(std::move(body));
      }
    }
  }

  std::string NewName(const std::string& port) {
    std::string name = port + ".reshape";
    while (!names_.insert(name).second) name = absl::StrCat(port, ".reshape", names_made_++);
    return name;
  }

  void AddReshape(const std::string& source, const Shape& from, const std::string& target,
                  const Shape& to, std::vector<Node>& nodes) {
    const std::string port = renamed_.contains(source) ? source : target;
    const auto constant = [&](std::vector<int64_t> values) {
      return graph_.constants.emplace(NewName(port), Literal::List(std::move(values))).first->first;
    };
    const auto add = [&](const char* op_type, std::vector<std::string> inputs) -> Node& {
      const std::string name = NewName(port);
      return nodes.emplace_back(Node{name, "ai.onnx", op_type, kOpset, std::move(inputs), {name}});
    };
    // To Reshape, 0 copies the size at the same axis, and one -1 takes what is left.
    const std::vector<int64_t> from_axes = FreeAxes(from);
    const std::vector<int64_t> to_axes = FreeAxes(to);
    std::vector<int64_t> sizes(to.begin(), to.end());
    for (size_t i = 0; i < to_axes.size(); ++i) {
      if (to_axes[i] == from_axes[i]) sizes[to_axes[i]] = 0;
    }
    std::string shape = constant(sizes);
    if (std::ranges::count(sizes, kFreeDim) > 1) {
      // Picks each size from the source's own, followed by the fixed ones.
      std::vector<int64_t> picks(to.size());
      for (size_t axis = 0; axis < to.size(); ++axis)
        picks[axis] = static_cast<int64_t>(from.size() + axis);
      for (size_t i = 0; i < to_axes.size(); ++i) picks[to_axes[i]] = from_axes[i];
      Node& all = add("Concat", {add("Shape", {source}).name, shape});
      all.attributes["axis"] = int64_t{0};
      shape = add("Gather", {all.name, constant(picks)}).name;
    }
    add("Reshape", {source, shape}).outputs = {target};
  }

  Graph& graph_;
  std::map<std::string, GraphInput*> inputs_;
  std::map<std::string, GraphOutput*> outputs_;
  std::set<std::string> names_;  // Of values and of nodes.
  int64_t names_made_ = 0;
  std::map<std::string, std::string> renamed_;
  std::vector<Node> before_;
  std::vector<Node> after_;
};

}  // namespace

absl::Status ApplyReshapes(std::span<const PortReshape> reshapes, Graph& graph,
                           std::vector<std::string>& warnings) {
  if (reshapes.empty()) return absl::OkStatus();
  graph.self_test.clear();
  Wrapper wrapper(graph);
  for (const PortReshape& port : reshapes) {
    const std::string label = absl::StrCat("config.pbtxt: the reshape of ",
                                           port.is_input ? "input " : "output ", Quote(port.name));
    if (wrapper.Has(port)) {
      FENC_RETURN_IF_ERROR(Annotate(wrapper.Wrap(port), label));
    } else {
      warnings.push_back(label + " has no effect, as the model has none of that name");
    }
  }
  wrapper.Finish();
  return absl::OkStatus();
}

}  // namespace fenc
