#include "engine/graph/sequences.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/quote.h"
#include "base/status.h"

namespace fenc {
namespace {

// Each joined sequence copies the nodes that lead to it.
constexpr int64_t kMaxBodyNodes = 50'000;

bool Is(const Node& node, const char* op_type) {
  return node.domain == "ai.onnx" && node.op_type == op_type;
}

// A sequence goes by its own name here, which then means any one of its elements.
class Folder {
 public:
  explicit Folder(Graph& graph) : graph_(graph) {}

  absl::Status Run() {
    for (GraphInput& input : graph_.inputs) {
      if (!input.is_sequence) continue;
      elements_[input.name] = std::exchange(input.type, {DataType::kBytes, {kFreeDim}});
      sequences_.insert(input.name);
    }
    for (Node& node : std::exchange(graph_.nodes, {})) {
      const std::string label = absl::StrCat("node ", Quote(node.name), " (", node.op_type, ")");
      FENC_RETURN_IF_ERROR(Annotate(Add(std::move(node)), label));
    }
    for (const GraphOutput& output : graph_.outputs) {
      if (!sequences_.contains(output.name)) continue;
      return Unsupported("the output ", Quote(output.name),
                         " is a sequence; make it one tensor with ConcatFromSequence");
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Add(Node node) {
    const bool starts_with_sequence = !node.inputs.empty() && sequences_.contains(node.inputs[0]);
    const bool maps = Is(node, "SequenceMap");
    if (maps || Is(node, "ConcatFromSequence")) {
      if (!starts_with_sequence)
        return Unsupported("its sequence must be an input of the model, or come from SequenceMap");
      return maps ? AddMap(node) : AddJoin(std::move(node));
    }
    if (starts_with_sequence && Is(node, "Identity") && node.outputs.size() == 1) {
      sequences_.insert(node.outputs[0]);
      return AddPerImage(std::move(node));
    }
    if (std::ranges::any_of(node.inputs, [&](auto& name) { return sequences_.contains(name); }))
      return Unsupported("only SequenceMap and ConcatFromSequence may read a sequence");
    graph_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  absl::Status AddPerImage(Node node) {
    for (std::string& name : node.inputs) {
      if (const auto same = aliases_.find(name); same != aliases_.end()) name = same->second;
    }
    if (Is(node, "Identity") && node.inputs.size() == 1 && node.outputs.size() == 1) {
      aliases_[node.outputs[0]] = node.inputs[0];
      return absl::OkStatus();
    }
    for (const std::string& name : node.outputs) {
      if (!name.empty() && !makers_.try_emplace(name, per_image_.size()).second)
        return Invalid("the value ", Quote(name), " is defined twice");
    }
    per_image_.push_back(std::move(node));
    return absl::OkStatus();
  }

  absl::Status AddMap(const Node& node) {
    const auto attribute = node.attributes.find("body");
    const Subgraph* given =
        attribute != node.attributes.end() ? std::get_if<Subgraph>(&attribute->second) : nullptr;
    if (given == nullptr) {
      const auto* why = attribute != node.attributes.end()
                            ? std::get_if<absl::Status>(&attribute->second)
                            : nullptr;
      return why != nullptr ? Annotate(*why, "its body") : Invalid("it has no body");
    }
    const Graph& body = **given;
    if (body.inputs.size() != node.inputs.size() || body.outputs.size() != node.outputs.size())
      return Invalid("its body does not have as many inputs and outputs as it has");
    graph_.constants.insert(body.constants.begin(), body.constants.end());
    for (size_t i = 0; i < node.inputs.size(); ++i)
      FENC_RETURN_IF_ERROR(AddPerImage(IdentityNode({}, node.inputs[i], body.inputs[i].name)));
    for (const Node& member : body.nodes) FENC_RETURN_IF_ERROR(AddPerImage(member));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      FENC_RETURN_IF_ERROR(AddPerImage(IdentityNode({}, body.outputs[i].name, node.outputs[i])));
      // Even if its elements are all one tensor, it has as many as the first sequence.
      lengths_[node.outputs[i]] = FilesBehind(node.inputs[0]);
      sequences_.insert(node.outputs[i]);
    }
    return absl::OkStatus();
  }

  std::string Resolved(const std::string& name) const {
    return aliases_.contains(name) ? aliases_.at(name) : name;
  }

  std::string FilesBehind(const std::string& sequence) const {
    if (lengths_.contains(sequence)) return lengths_.at(sequence);
    const std::string element = Resolved(sequence);
    return elements_.contains(element) || !lengths_.contains(element) ? element
                                                                      : lengths_.at(element);
  }

  absl::Status AddJoin(Node node) {
    if (node.inputs.size() != 1)
      return Invalid("it has ", node.inputs.size(), " inputs; expected 1");
    Graph body{.outputs = {{Resolved(node.inputs[0])}}};
    std::set<size_t> members;
    std::set<std::string> seen = {""};
    std::vector<std::string> files;
    std::vector<std::string> others;
    for (std::vector<std::string> wanted = {body.outputs[0].name}; !wanted.empty();) {
      const std::string name = std::move(wanted.back());
      wanted.pop_back();
      if (!seen.insert(name).second) continue;
      const auto maker = makers_.find(name);
      if (maker == makers_.end()) {
        (elements_.contains(name) ? files : others).push_back(name);
      } else if (members.insert(maker->second).second) {
        const Node& member = per_image_[maker->second];
        wanted.insert(wanted.end(), member.inputs.begin(), member.inputs.end());
        body_nodes_ += 1 + std::ssize(member.inputs) / 4 + std::ssize(member.attributes) / 4;
      }
    }
    if (body_nodes_ > kMaxBodyNodes)
      return Invalid("the model's sequences take more than ", kMaxBodyNodes, " nodes to make");
    if (files.empty()) files = {FilesBehind(node.inputs[0])};
    if (files.size() > 1 || !elements_.contains(files[0])) {
      return Unsupported("each element must be made from one input sequence, not ",
                         QuoteList(files));
    }
    for (const size_t member : members) body.nodes.push_back(per_image_[member]);
    FENC_ASSIGN_OR_RETURN(const TensorType image, MarkDecoders(files[0], body));
    body.inputs = {{files[0], image}};
    for (const std::string& name : others) body.inputs.push_back({name});
    node.inputs = files;
    node.inputs.insert(node.inputs.end(), others.begin(), others.end());
    node.attributes["body"] = std::make_shared<const Graph>(std::move(body));
    graph_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  // Gives the type of the decoded image. A sequence of images that have no decoder, as in ONNX's
  // model zoo, is sent as files too.
  absl::StatusOr<TensorType> MarkDecoders(const std::string& files, Graph& body) const {
    const TensorType& declared = elements_.at(files);
    std::optional<TensorType> decoded;
    bool has_other_reader = body.outputs[0].name == files;
    for (Node& node : body.nodes) {
      if (std::ranges::count(node.inputs, files) == 0) continue;
      node.input_is_decoded = IsDecoder(node);
      has_other_reader |= !node.input_is_decoded;
      if (!node.input_is_decoded) continue;
      if (decoded.value_or(DecodedType(node)) != DecodedType(node))
        return Unsupported("it needs ", Quote(files), " both in colour and in grey");
      decoded = DecodedType(node);
    }
    if (has_other_reader && (decoded || declared.rank() == 1))
      return Unsupported("only a decoder may read the files of ", Quote(files));
    if (decoded) return *decoded;
    TensorType image = declared.rank() == 3 ? declared : DecodedType({});
    if (image.shape[2] == kFreeDim) image.shape[2] = 3;
    return image;
  }

  Graph& graph_;
  std::set<std::string> sequences_;
  std::map<std::string, TensorType> elements_;  // Of the inputs that are sequences.
  std::map<std::string, std::string>
      lengths_;  // The input that each mapped sequence is as long as.
  std::map<std::string, std::string> aliases_;  // None of them leads to another.
  std::vector<Node> per_image_;
  std::map<std::string, size_t> makers_;  // Among per_image_, by their outputs.
  int64_t body_nodes_ = 0;
};

}  // namespace

absl::Status FoldSequences(Graph& graph) {
  if (std::ranges::none_of(graph.inputs, &GraphInput::is_sequence)) return absl::OkStatus();
  return Folder(graph).Run();
}

bool IsDecoder(const Node& node) {
  return Is(node, "ImageDecoder") || node.op_type == "DecodeImage";
}

TensorType DecodedType(const Node& decoder) {
  const auto format = decoder.attributes.find("pixel_format");
  const auto* name =
      format != decoder.attributes.end() ? std::get_if<std::string>(&format->second) : nullptr;
  return {DataType::kUint8, {kFreeDim, kFreeDim, name != nullptr && *name == "Grayscale" ? 1 : 3}};
}

}  // namespace fenc
