// Finds the chains of operations on an image that one step can do: at most one filter, with any
// arithmetic and movement before and after it.

#include <algorithm>
#include <ranges>

#include "engine/fusion/images/image_chain.h"
#include "engine/ops/movement.h"
#include "engine/plan/passes.h"

namespace fenc {
namespace {

// Limits a chain's length. Binding copies the FilterBuilder for every member, so its cost grows
// with the length.
constexpr size_t kMaxMembers = 128;

using Chain = std::vector<PlanNode*>;

bool ReadsData(const PlanNode& node) {
  return !node.only_infers && node.operation->traits().shape_reader == nullptr;
}

class Fuser {
 public:
  Fuser(Plan& plan, bool in_image_map)
      : plan_(plan),
        in_image_map_(in_image_map),
        readers_(plan.values.size()),
        exact_(plan.values.size()) {
    for (const Port& output : plan.outputs) ++readers_[output.value];
    for (PlanNode& node : std::views::reverse(plan.nodes)) {
      const auto is_read = [&](ValueId id) { return readers_[id] > 0; };
      const auto is_exact = [&](ValueId id) -> bool { return exact_[id]; };
      node.only_infers = !node.runs_at_binding && std::ranges::none_of(node.outputs, is_read);
      if (!ReadsData(node)) continue;
      for (const ValueId id : node.inputs) {
        if (id == kNoValue) continue;
        ++readers_[id];
        if (std::ranges::any_of(node.outputs, is_exact) ||
            node.operation->traits().needs_exact_inputs)
          exact_[id] = true;
      }
    }
  }

  void Run() {
    std::vector<Chain> chains;
    std::vector<int> chain_ending_in(plan_.values.size(), -1);
    for (PlanNode& node : plan_.nodes) {
      const Link link = plan_.LinkOf(node);
      if (link.role == Link::kNone || node.runs_at_binding || node.only_infers) continue;
      const ValueId image = node.inputs[link.operand];
      int index = readers_[image] == 1 ? chain_ending_in[image] : -1;
      if (index < 0 || !Takes(chains[index], link)) {
        Chain next = index < 0 ? Chain{} : TakeLastTranspose(chains[index]);
        index = static_cast<int>(chains.size());
        chains.push_back(std::move(next));
      }
      chains[index].push_back(&node);
      if (link.role != Link::kEnds) chain_ending_in[node.outputs[0]] = index;
    }
    for (Chain& chain : chains) Fuse(chain);
  }

 private:
  bool Filters(const PlanNode* node) const { return plan_.LinkOf(*node).filters(); }

  bool Takes(const Chain& chain, Link link) const {
    const auto filters = [&](const PlanNode* node) { return Filters(node); };
    return chain.size() < kMaxMembers && (!link.filters() || std::ranges::none_of(chain, filters));
  }

  // Moves a chain's final Transpose to the next chain, so that the tensor written between the two
  // stays channels-last.
  static Chain TakeLastTranspose(Chain& chain) {
    if (chain.back()->operation->traits().transpose == nullptr) return {};
    Chain taken = {chain.back()};
    chain.pop_back();
    return taken;
  }

  // Tensors of a few columns are left to column fusion.
  bool IsOnImages(const Chain& chain) const {
    return std::ranges::any_of(chain, [&](const PlanNode* node) {
      const TensorType& type = plan_.values[node->inputs[plan_.LinkOf(*node).operand]].type;
      return type.rank() > 3 ||
             (type.rank() == 3 && (SizeOf(type.dtype) < 4 || node->channels_last)) ||
             Filters(node) || (node->info->takes_images() && type.rank() > 2);
    });
  }

  void Fuse(Chain& chain) {
    const auto is_view = [&](const PlanNode* node) { return !plan_.IsStep(*node); };
    while (!chain.empty() && is_view(chain.back())) chain.pop_back();
    chain.erase(chain.begin(), std::ranges::find_if_not(chain, is_view));
    if (!IsOnImages(chain)) return;

    PlanNode fused{.info = chain.back()->info, .outputs = chain.back()->outputs};
    std::vector<ImageChain::Member> members;
    const char* kind = "map";
    for (PlanNode* node : chain) {
      const auto first = static_cast<int>(fused.inputs.size());
      members.push_back({node->operation, first, static_cast<int>(node->inputs.size()),
                         first + plan_.LinkOf(*node).operand, exact_[node->outputs[0]]});
      fused.inputs.insert(fused.inputs.end(), node->inputs.begin(), node->inputs.end());
      fused.channels_last |= node->channels_last;
      if (Filters(node)) kind = node->operation->traits().kind;
      node->only_infers = true;
    }
    fused.TakeNamesOf(chain);
    fused.operation = std::make_shared<ImageChain>(std::move(members), kind, in_image_map_);
    *chain.back() = std::move(fused);
  }

  Plan& plan_;
  const bool in_image_map_;
  std::vector<int> readers_;  // For each value, how many read its data and not just its shape.
  std::vector<bool> exact_;   // Whether it must be bit-exact, as when it feeds a lookup.
};

}  // namespace

void FuseImages(Plan& plan, bool in_image_map) { Fuser(plan, in_image_map).Run(); }

}  // namespace fenc
