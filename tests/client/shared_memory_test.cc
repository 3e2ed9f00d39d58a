#include "client/shared_memory.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <utility>

#include "tests/client/fake_server.h"
#include "tests/client/helpers.h"

namespace fenc::client {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;

TEST(SystemMemoryTest, IsVisibleUnderItsKeyUntilItsLastOwnerGoes) {
  std::optional<SystemMemory> first = SystemMemory::Create(5).value();
  const std::string path = "/dev/shm" + first->region().key;
  EXPECT_NE(SystemMemory::Create(5).value().region().key, first->region().key);

  std::optional<SystemMemory> second = std::exchange(first, std::nullopt);
  std::ranges::fill(second->bytes(), 'a');
  std::string contents;
  std::ifstream(path) >> contents;
  EXPECT_EQ(contents, "aaaaa");
  second.reset();
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(SystemMemoryTest, RefusesImpossibleSizes) {
  EXPECT_THAT(SystemMemory::Create(0), FailsWith("0 bytes"));
  EXPECT_THAT(SystemMemory::Create(SIZE_MAX), FailsWith("expected a size"));
}

class SharedMemoryTest : public testing::Test {
 protected:
  SharedMemoryTest() {
    request.shared_inputs = {{{"s", DataType::kInt64, {2}}, {"in", 8, 16}}};
    request.outputs = {{"x"}, {"s", SharedRange{"out", 64, 100}}};
  }

  FakeServer server;
  const Client client = server.Connect();
  InferRequest request = EchoRequest(7);
};

TEST_F(SharedMemoryTest, RegistersListsAndUnregistersBothKinds) {
  const std::string handle("\0\xff handle", 9);
  ASSERT_TRUE(client.RegisterSystemRegion({"b", "/kb", 8, 16}).ok());
  ASSERT_TRUE(client.RegisterSystemRegion({"a", "/ka", 0, 4}).ok());
  ASSERT_TRUE(client.RegisterCudaRegion({"c", 1, 32}, handle).ok());
  EXPECT_EQ(server.LastCudaHandle(), handle);
  EXPECT_THAT(client.SystemRegions().value(),
              ElementsAre(FieldsAre("a", "/ka", 0, 4), FieldsAre("b", "/kb", 8, 16)));
  EXPECT_THAT(client.CudaRegions().value(), ElementsAre(FieldsAre("c", 1, 32)));

  ASSERT_TRUE(client.UnregisterSystemRegion("b").ok());
  ASSERT_TRUE(client.UnregisterCudaRegion("c").ok());
  EXPECT_THAT(client.SystemRegions().value(), ElementsAre(FieldsAre("a", "/ka", 0, 4)));
  EXPECT_THAT(client.CudaRegions().value(), IsEmpty());
}

TEST_F(SharedMemoryTest, NeverUnregistersEveryonesRegions) {
  EXPECT_THAT(client.UnregisterSystemRegion(""), FailsWith("needs a name"));
  EXPECT_THAT(client.UnregisterCudaRegion(""), FailsWith("needs a name"));
}

TEST_F(SharedMemoryTest, NeedsASingleServer) {
  const FakeServer other;
  const Client both = Client::Create({.address = server.address() + "," + other.address()}).value();
  EXPECT_THAT(both.RegisterSystemRegion({"a", "/a", 0, 4}), FailsWith("lists several"));
}

template <typename Message>
SharedRange RangeOf(const Message& tensor) {
  const auto& parameters = tensor.parameters();
  return {std::string(parameters.at("shared_memory_region").string_param()),
          static_cast<size_t>(parameters.at("shared_memory_offset").int64_param()),
          static_cast<size_t>(parameters.at("shared_memory_byte_size").int64_param())};
}

TEST_F(SharedMemoryTest, MixesSharedAndPlainTensors) {
  const InferResult result = client.Infer(request).value();
  const inference::ModelInferRequest sent = server.Requests().at(0);
  EXPECT_EQ(sent.raw_input_contents_size(), 1);
  EXPECT_THAT(RangeOf(sent.inputs(1)), FieldsAre("in", 8, 16));
  EXPECT_THAT(RangeOf(sent.outputs(1)), FieldsAre("out", 64, 100));
  EXPECT_EQ(EchoedValue(result), 7);
  EXPECT_THAT(
      result.shared_outputs,
      ElementsAre(FieldsAre(FieldsAre("s", DataType::kInt64, Shape{2}), FieldsAre("out", 64, 16))));
}

TEST_F(SharedMemoryTest, RefusesAReplyThatIgnoresTheDestination) {
  request.outputs[1].destination->size = 15;
  EXPECT_THAT(client.Infer(request), FailsWith("has 16 bytes, but its destination holds 15"));
  request.outputs[0].destination = SharedRange{"out", 0, 4};
  EXPECT_THAT(client.Infer(request), FailsWith(R"("x" came in the reply)"));
}

}  // namespace
}  // namespace fenc::client
