#include "engine/planner.h"

#include <malloc.h>

#include <algorithm>
#include <future>
#include <map>
#include <utility>

#include "base/quote.h"
#include "base/status.h"
#include "engine/graph/choose_outputs.h"
#include "engine/hints/export_warnings.h"
#include "engine/hints/image_hints.h"
#include "engine/hints/stand_ins.h"
#include "engine/onnx/checksums.h"
#include "engine/onnx/import.h"
#include "engine/plan/image_map.h"
#include "engine/plan/passes.h"

namespace fenc {
namespace {

// Builds the indexes of a model's plans. Equal tables share their entries, and so share an index on
// each device.
class Indexer {
 public:
  explicit Indexer(std::optional<IndexKind> kind) : kind_(kind) {}

  absl::Status Add(const Table& table, PlanTable& facts, std::vector<Index>& indexes) {
    const auto [found, is_new] = built_.try_emplace({table.entries.data(), facts.device});
    if (is_new) {
      const IndexKind usual = facts.device == Device::kCuda ? IndexKind::kSorted : IndexKind::kHash;
      FENC_ASSIGN_OR_RETURN(found->second, BuildIndex(table, kind_.value_or(usual), facts.device));
    }
    facts.index = found->second.view.kind;
    if (is_new) facts.bytes += found->second.bytes();
    indexes.push_back(found->second);
    return absl::OkStatus();
  }

 private:
  const std::optional<IndexKind> kind_;
  std::map<std::pair<const void*, Device>, Index> built_;
};

// Tables of a middling size come from malloc, which would keep what a load has freed between them.
// What a small model leaves is reused by the next, and not worth holding malloc's locks for.
void ReturnFreedMemory(const Plan& plan) {
  constexpr int64_t kMinKeys = 50'000;
  constexpr int64_t kMinValues = 2'000;
  int64_t keys = 0;
  for (const PlanTable& table : plan.tables) keys += table.keys;
  if (keys >= kMinKeys || std::ssize(plan.values) >= kMinValues) malloc_trim(0);
}

absl::Status AddIndexes(std::vector<Table> tables, std::optional<IndexKind> kind,
                        PlannedModel& model) {
  Indexer indexer(kind);
  for (size_t i = 0; i < tables.size(); ++i) {
    const Table table = std::move(tables[i]);  // Freed before the next index is built.
    FENC_RETURN_IF_ERROR(indexer.Add(table, model.plan.tables[i], model.indexes));
    if (model.on_cpu == nullptr) continue;
    PlanTable& copy = model.on_cpu->plan.tables[i];
    copy.bytes = 0;  // The two plans share a table's text values.
    FENC_RETURN_IF_ERROR(indexer.Add(table, copy, model.on_cpu->indexes));
    model.plan.tables[i].host_copy_bytes = copy.bytes;
  }
  return absl::OkStatus();
}

// What an ImageMap does to each image.
absl::StatusOr<Plan> MakeBody(Graph graph) {
  FENC_ASSIGN_OR_RETURN(ParsedGraph parsed, ParseGraph(std::move(graph), {}));
  Plan& plan = parsed.plan;
  const auto is_text = [](const Value& value) { return value.type.dtype == DataType::kBytes; };
  if (!plan.tables.empty() || std::ranges::any_of(plan.values, is_text))
    return Unsupported("tables and strings cannot be inside SequenceMap; use them after it");
  FENC_RETURN_IF_ERROR(UseChannelsLast(plan));
  Prune(parsed);
  // A few numbers that come from the image's size, such as its scale, are worked out with its
  // binding.
  constexpr int64_t kFewNumbers = 64;
  Value& output = plan.values[plan.outputs[0].value];
  const int64_t size = output.type.any_rank ? kFreeDim : FreeProduct(output.type.shape);
  output.is_parameter = !ReadsPixels(plan) && size != kFreeDim && size <= kFewNumbers;
  FENC_RETURN_IF_ERROR(MarkParameters(plan));
  if (plan.values[plan.inputs[0].value].is_parameter)
    return Unsupported("a shape may depend on an image's size, but not on its pixels");
  FuseImages(plan, /*in_image_map=*/true);
  FENC_RETURN_IF_ERROR(Verify(plan));
  return std::move(plan);
}

absl::StatusOr<PlannedModel> RunPasses(Graph graph, const PlanOptions& options) {
  FENC_ASSIGN_OR_RETURN(ParsedGraph parsed,
                        ParseGraph(std::move(graph), options.tables, MakeBody, options.delegate));
  Plan& plan = parsed.plan;

  const auto verify = [&](const char* pass) {
    return options.verify ? Annotate(Verify(plan), "after ", pass) : absl::OkStatus();
  };
  FENC_RETURN_IF_ERROR(verify("ParseGraph"));
  FindImageHints(plan);
  FENC_RETURN_IF_ERROR(UseChannelsLast(plan));
  FENC_RETURN_IF_ERROR(verify("UseChannelsLast"));
  Prune(parsed);
  FENC_RETURN_IF_ERROR(verify("Prune"));
  // These only annotate the plan.
  FENC_RETURN_IF_ERROR(MarkParameters(plan));
  FindLists(plan);
  plan.why_not_row_wise = WhyNotRowWise(plan).value_or("");
  plan.row_wise = plan.why_not_row_wise.empty();
  FENC_RETURN_IF_ERROR(NameFeatures(plan, options.tables));
  WarnOfLosses(plan, options.tables);
  const InputReaders readers = FindColumnReaders(plan);
  FuseBags(plan);
  FENC_RETURN_IF_ERROR(verify("FuseBags"));
  if (options.fuse) {
    FuseImages(plan);
    FENC_RETURN_IF_ERROR(verify("FuseImages"));
    FuseColumns(plan);
    FENC_RETURN_IF_ERROR(verify("FuseColumns"));
  }
  auto on_cpu = options.also_on_cpu ? std::make_unique<PlannedModel>(PlannedModel{plan}) : nullptr;
  Place(plan, options.device, options.has_cudnn);
  FENC_RETURN_IF_ERROR(verify("Place"));
  FENC_RETURN_IF_ERROR(ReportFallbacks(parsed, options.device, options.strict_placement));
  KeepDeclaredShapes(plan);
  plan.also_on_cpu = on_cpu != nullptr && plan.Uses(Device::kCuda);

  PlannedModel model{std::move(plan)};
  if (model.plan.also_on_cpu) {
    Place(on_cpu->plan, Device::kCpu, nullptr);
    model.on_cpu = std::move(on_cpu);
  }
  ReturnFreedMemory(model.plan);
  FENC_RETURN_IF_ERROR(AddIndexes(std::move(parsed.tables), options.index, model));
  ChooseStandIns(readers, model.indexes, model.plan);
  ReturnFreedMemory(model.plan);
  return model;
}

// The plan in which the defaults are inputs. `usual` has them as constants, to fold and to fuse.
absl::StatusOr<PlannedModel> PlanForOverrides(Graph graph, PlanOptions options, const Plan& usual) {
  std::vector<Literal> defaults;
  for (const GraphInput& input : graph.defaults) {
    auto constant = graph.constants.extract(input.name);
    if (!constant) return Invalid("the input ", Quote(input.name), " is listed twice");
    defaults.push_back(std::move(constant.mapped()));
    graph.inputs.push_back(input);
  }
  options.also_on_cpu = false;
  FENC_ASSIGN_OR_RETURN(PlannedModel model, RunPasses(std::move(graph), options));
  Plan& plan = model.plan;
  // The model's metrics and warnings are those of the usual plan.
  if (plan.fallbacks.size() > usual.fallbacks.size() ||
      !std::ranges::equal(plan.tables, usual.tables, {}, &PlanTable::name, &PlanTable::name))
    return Unsupported("its nodes need their defaults to be constants");
  for (size_t i = 0; i < defaults.size(); ++i)
    plan.inputs[usual.inputs.size() + i].default_value = plan.AddConstant(defaults[i]);
  plan.row_wise = false;
  return model;
}

}  // namespace

absl::StatusOr<PlannedModel> MakePlan(Graph graph, const PlanOptions& options) {
  if (!options.outputs.empty()) FENC_RETURN_IF_ERROR(ChooseOutputs(options.outputs, graph));
  for (const NamedImageSetting& setting : kImageSettings) {
    const std::optional<bool> given = options.images.*setting.option;
    if (!given || given == graph.image_settings.*setting.option) continue;
    graph.image_settings.*setting.option = given;
    graph.self_test.clear();
  }
  if (graph.defaults.empty()) return RunPasses(std::move(graph), options);
  FENC_ASSIGN_OR_RETURN(PlannedModel model, RunPasses(graph, options));
  for (const GraphInput& input : graph.defaults) model.plan.defaults.push_back(input.name);
  absl::StatusOr<PlannedModel> second = PlanForOverrides(std::move(graph), options, model.plan);
  model.plan.why_no_overrides = second.status().message();
  if (!second.ok()) return model;
  model.plan.bytes_for_overrides = MemoryOf(second->plan);
  model.plan.has_late_outputs |= second->plan.has_late_outputs;
  model.for_overrides = std::make_unique<PlannedModel>(*std::move(second));
  return model;
}

absl::StatusOr<PlannedModel> MakePlan(Graph graph, const PlanOptions& options,
                                      const ModelFiles& files) {
  // If some data could not be read, planning says so, and names the node that needs it.
  if (!files.data_failure().ok()) return MakePlan(std::move(graph), options);
  // Hashing takes about half as long as building an index, so the two run side by side.
  auto verified = std::async(std::launch::async, VerifyChecksums, std::cref(files));
  absl::StatusOr<PlannedModel> planned = MakePlan(std::move(graph), options);
  FENC_RETURN_IF_ERROR(verified.get());
  return planned;
}

absl::StatusOr<PlannedModel> PlanFile(const std::filesystem::path& file,
                                      const PlanOptions& options) {
  ModelFiles files;
  FENC_ASSIGN_OR_RETURN(Graph graph, ImportOnnx(file, files));
  absl::StatusOr<PlannedModel> planned = MakePlan(std::move(graph), options, files);
  if (files.Changed()) return absl::AbortedError("its files changed while they were read");
  return planned;
}

}  // namespace fenc
