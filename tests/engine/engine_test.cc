// The engine as a program outside fenc uses it.

#include "engine/engine.h"

#include <filesystem>
#include <thread>

#include <gmock/gmock.h>
#include <onnx/onnx_pb.h>

#include "engine/plan/passes.h"
#include "tests/support/fake_backend.h"
#include "tests/support/graph_builder.h"
#include "tests/support/target_test.h"

namespace fenc {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Keys = std::vector<int64_t>;

Tensor KeysNamed(const std::string& name, const Keys& keys) {
  return Tensor::FromValues<int64_t>(name, {std::ssize(keys)}, keys).value();
}

std::string MessageOf(const absl::Status& status) { return std::string(status.message()); }

// An ONNX file that maps "x" to "y": 1 to 10, and 2 to 20.
onnx::ModelProto TableFile() {
  onnx::ModelProto model;
  model.set_ir_version(8);
  onnx::OperatorSetIdProto& opset = *model.add_opset_import();
  opset.set_domain("ai.onnx.ml");
  opset.set_version(2);
  onnx::GraphProto& graph = *model.mutable_graph();
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type("LabelEncoder");
  node.set_domain("ai.onnx.ml");
  node.add_input("x");
  node.add_output("y");
  for (const auto& [name, unit] : {std::pair{"keys_int64s", 1}, {"values_int64s", 10}}) {
    onnx::AttributeProto& list = *node.add_attribute();
    list.set_name(name);
    list.set_type(onnx::AttributeProto::INTS);
    for (const int64_t multiple : {1, 2}) list.add_ints(multiple * unit);
  }
  for (const auto& [value, name] : {std::pair{graph.add_input(), "x"}, {graph.add_output(), "y"}}) {
    value->set_name(name);
    onnx::TypeProto::Tensor& type = *value->mutable_type()->mutable_tensor_type();
    type.set_elem_type(onnx::TensorProto::INT64);
    type.mutable_shape()->add_dim()->set_dim_param("N");
  }
  return model;
}

TEST(Engine, StartsItsThreadsAtTheFirstLoad) {
  const auto threads = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
  };
  const auto before = threads();
  const Engine engine({.device = Device::kCpu, .cores = 9});
  EXPECT_LE(threads(), before);
  ASSERT_EQ(engine.LoadBytes(TableFile().SerializeAsString()).status(), absl::OkStatus());
  EXPECT_GT(threads(), before);
}

TEST(Engine, SaysWhyItCannotLoad) {
  const Engine engine({.device = Device::kCpu, .cores = 1});
  EXPECT_THAT(MessageOf(engine.Load("/nowhere/model.onnx").status()), HasSubstr("model.onnx"));
  EXPECT_THAT(MessageOf(engine.LoadBytes("no model").status()), HasSubstr("not an ONNX model"));
  EXPECT_THAT(MessageOf(Engine({.cores = 0}).Start()), HasSubstr("cores"));

  onnx::ModelProto external = TableFile();
  external.mutable_opset_import(0)->set_version(4);
  onnx::AttributeProto& keys = *external.mutable_graph()->mutable_node(0)->mutable_attribute(0);
  keys.Clear();
  keys.set_name("keys_tensor");
  keys.set_type(onnx::AttributeProto::TENSOR);
  keys.mutable_t()->set_data_type(onnx::TensorProto::INT64);
  keys.mutable_t()->add_dims(2);
  keys.mutable_t()->set_data_location(onnx::TensorProto::EXTERNAL);
  EXPECT_THAT(MessageOf(engine.LoadBytes(external.SerializeAsString()).status()),
              HasSubstr("load the model from its file"));
}

TEST(Engine, RefusesGpuMemoryWithoutAGpu) {
  const Model model = Engine({.device = Device::kCpu, .cores = 1})
                          .LoadBytes(TableFile().SerializeAsString())
                          .value();
  const Tensor keys = KeysNamed("x", {1});
  EXPECT_THAT(MessageOf(model.Prepare({keys.view()}, {.output_memory = Memory::kGpu}).status()),
              HasSubstr("not using a GPU"));
}

TEST(Engine, WarmingUpRunsTheStepsAndMindsOnlyTheDevicesFaults) {
  absl::Status fault;
  int steps = 0;
  const Backends backends{MakeFakeBackend({.before_step = [&](const Step&) {
    ++steps;
    return fault;
  }})};
  GraphBuilder graph;
  const std::string output =
      graph.Add("LabelEncoder", {graph.Input({DataType::kInt64, {kFreeDim}})},
                {{"keys_int64s", Ints({1})}, {"values_int64s", Ints({2})}});
  const Model strict = graph.Load({output}, backends, {.tables = {.unknown_fails = true}}).value();
  EXPECT_EQ(strict.WarmUp(), absl::OkStatus());
  EXPECT_GT(steps, 0);
  fault = absl::InternalError("no kernel image");
  EXPECT_EQ(strict.WarmUp(), fault);
}

TEST(Verify, NoticesNodesOutOfOrder) {
  GraphBuilder graph;
  const std::string root = graph.Add("Sqrt", {graph.Input({DataType::kFp32, {kFreeDim}})});
  Plan plan = graph.Plan({graph.Add("Neg", {root})}, {.fuse = false}).value().plan;
  EXPECT_EQ(Verify(plan), absl::OkStatus());
  std::ranges::reverse(plan.nodes);
  EXPECT_THAT(MessageOf(Verify(plan)), HasSubstr("read before it is made"));
}

class CallTest : public TargetTest {
 protected:
  Model LoadTable(const TableOptions& tables = {}) const {
    const Engine engine(
        {.device = GetParam().device, .cores = 2, .cuda = {.pool_bytes = 64 << 20}});
    return engine.LoadBytes(TableFile().SerializeAsString(), tables).value();
  }
};

TEST_P(CallTest, OutlivesItsEngineAndModelAndRunsOnManyThreads) {
  const Tensor keys = KeysNamed("x", {2, 5, 1});
  const Call call = LoadTable().Prepare({keys.view()}).value();
  EXPECT_EQ(call.device(), GetParam().device);
  EXPECT_EQ(call.output_type(0), (TensorType{DataType::kInt64, {3}}));
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const std::vector<Tensor> outputs = call.Run().value();
      EXPECT_EQ(outputs.at(0).name(), "y");
      EXPECT_THAT(outputs[0].Values<int64_t>().value(), ElementsAre(20, -1, 10));
    });
  }
}

TEST_P(CallTest, NamesWhatIsWrongWithItsTensors) {
  const Model model = LoadTable({.unknown_fails = true});
  const auto refusal = [&](absl::Span<const TensorView> inputs, const CallOptions& options = {}) {
    const absl::StatusOr<Call> call = model.Prepare(inputs, options);
    return MessageOf(call.ok() ? call->Run().status() : call.status());
  };
  const Tensor keys = KeysNamed("x", {1, 2});
  EXPECT_EQ(refusal({keys.view()}), "");
  EXPECT_THAT(refusal({}), HasSubstr(R"(input "x" is missing)"));
  EXPECT_THAT(refusal({keys.view(), keys.view()}), HasSubstr("twice"));
  EXPECT_THAT(refusal({KeysNamed("z", {1}).view()}), HasSubstr(R"(the inputs are: "x")"));
  EXPECT_THAT(refusal({keys.view()}, {.outputs = {"z"}}), HasSubstr(R"(the outputs are: "y")"));
  EXPECT_THAT(refusal({keys.view()}, {.max_bytes = 15}), HasSubstr("the limit is 15"));
  EXPECT_THAT(refusal({KeysNamed("x", {1, 7}).view()}), HasSubstr("the key 7 at position 1"));
  TensorView view = keys.view();
  view.bytes = 8;
  EXPECT_THAT(refusal({view}), HasSubstr("needs 16 bytes, got 8"));
  view = keys.view();
  view.datatype = DataType::kFp64;
  EXPECT_THAT(refusal({view}), HasSubstr("expected INT64 [-1], got FP64 [2]"));
  view = keys.view();
  view.data = keys.raw().data() + 1;
  EXPECT_THAT(refusal({view}), HasSubstr("not a multiple of 8"));
}

TEST_P(CallTest, UsesTheCallersBuffersOnItsDeviceAfterTheCallersStream) {
  const Model model = LoadTable();
  Backend& backend = *backends[GetParam().device];
  const Memory memory = GetParam().device == Device::kCuda ? Memory::kGpu : Memory::kPageable;
  const int64_t shape[] = {1 << 18};
  const int64_t bytes = shape[0] * 8;
  const DeviceMemory ones = backend.Upload(BufferOf(Keys(shape[0], 1))).value();
  const DeviceMemory twos = backend.Upload(BufferOf(Keys(shape[0], 2))).value();
  const DeviceMemory input = backend.Upload(BufferOf(Keys(shape[0]))).value();
  const DeviceMemory output = backend.Upload(BufferOf(Keys(shape[0]))).value();
  const TensorView view{"x", DataType::kInt64, shape, input.get(), bytes, memory};
  const Call call = model.Prepare({view}, {.output_memory = memory}).value();
  const std::span<std::byte> room(output.get(), bytes);
  EXPECT_THAT(MessageOf(call.Run({room.first(8)})), HasSubstr("its buffer has 8"));
  ASSERT_EQ(call.Run({room}), absl::OkStatus());

  // The caller's stream is still busy when Run is called, and writes the right keys last.
  const std::unique_ptr<Stream> stream = backend.NewStream().value();
  const int copies = GetParam().device == Device::kCuda ? 2000 : 1;
  for (int i = 0; i < copies; ++i) stream->CopyOnDevice(input.get(), ones.get(), bytes);
  stream->CopyOnDevice(input.get(), twos.get(), bytes);
  ASSERT_EQ(call.Run({room}, stream->native_handle()), absl::OkStatus());
  Keys values(shape[0]);
  ASSERT_EQ(backend.Copy(values.data(), output.get(), bytes), absl::OkStatus());
  EXPECT_TRUE(values == Keys(shape[0], 20));
}

TEST_P(CallTest, TakesTextAndShapesInAnyOrder) {
  GraphBuilder graph;
  const std::string words = graph.Input({DataType::kBytes, {kFreeDim}});
  const std::string sizes = graph.Input({DataType::kInt64, {2}});
  const Model model =
      graph.Load({graph.Add("Reshape", {words, sizes})}, backends, {GetParam().device}).value();
  const Tensor text = Tensor::FromStrings(words, {2}, {"", "longer than a word"}).value();
  const Tensor shape = KeysNamed(sizes, {2, 1});
  const Tensor output = model.Prepare({shape.view(), text.view()}).value().Run().value().at(0);
  EXPECT_THAT(output.shape(), ElementsAre(2, 1));
  EXPECT_THAT(output.Strings().value(), ElementsAre("", "longer than a word"));
}

FENC_TEST_ON(CallTest, EachDevice());

}  // namespace
}  // namespace fenc
