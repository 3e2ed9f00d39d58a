#include "server/onnx/parse_model.h"

#include <random>
#include <string>

#include <gtest/gtest.h>

namespace fenc {
namespace {

std::string SampleModel() {
  onnx::ModelProto model;
  model.set_ir_version(10);
  model.add_opset_import()->set_version(22);
  model.mutable_graph()->add_input()->set_name("x");
  for (int i = 0; i < 2; ++i) {
    onnx::NodeProto& node = *model.mutable_graph()->add_node();
    node.set_op_type("LabelEncoder");
    node.set_domain("ai.onnx.ml");
    onnx::AttributeProto& keys = *node.add_attribute();
    keys.set_name("keys_int64s");
    keys.set_type(onnx::AttributeProto::INTS);
    for (const int64_t key : {INT64_MIN, int64_t{-1}, int64_t{i}, INT64_MAX}) keys.add_ints(key);
    node.add_attribute()->set_type(onnx::AttributeProto::INTS);
  }
  return model.SerializeAsString();
}

// Protobuf's own parser is the reference, for what is accepted and for what it holds.
void ExpectSameAsProtobuf(std::string bytes) {
  onnx::ModelProto expected;
  const bool valid = expected.ParseFromString(bytes) && expected.has_graph();
  ParsedModel parsed;
  const HostBuffer buffer = HostBuffer::Adopt(nullptr, bytes.data(), std::ssize(bytes));
  ASSERT_EQ(ParseModel(buffer, parsed).ok(), valid);
  if (!valid) return;
  for (int i = 0; i < expected.graph().node_size(); ++i) {
    for (int j = 0; j < expected.graph().node(i).attribute_size(); ++j) {
      auto& wanted = *expected.mutable_graph()->mutable_node(i)->mutable_attribute(j);
      if (wanted.type() == onnx::AttributeProto::INTS) {
        const Tensor& list = parsed.lists.at(&parsed.proto.graph().node(i).attribute(j));
        EXPECT_TRUE(std::ranges::equal(list.values<int64_t>(), wanted.ints()));
      }
      wanted.clear_ints();
      wanted.clear_strings();
    }
  }
  EXPECT_EQ(parsed.proto.SerializeAsString(), expected.SerializeAsString());
}

TEST(ParseModel, EveryTruncation) {
  const std::string bytes = SampleModel();
  for (size_t size = 0; size <= bytes.size(); ++size) ExpectSameAsProtobuf(bytes.substr(0, size));
}

TEST(ParseModel, RandomDamage) {
  std::mt19937 random(3);
  for (int round = 0; round < 5000; ++round) {
    SCOPED_TRACE(round);
    std::string bytes = SampleModel();
    bytes[random() % bytes.size()] = static_cast<char>(random());
    ExpectSameAsProtobuf(bytes);
  }
}

TEST(ParseModel, PackedAndUnpackedIntsMayBeMixed) {
  // graph { node { attribute { ints: 5, ints: [1, 300], type: INTS } } }
  ExpectSameAsProtobuf("\x3a\x0e\x0a\x0c\x2a\x0a\x40\x05\x42\x03\x01\xac\x02\xa0\x01\x07");
}

}  // namespace
}  // namespace fenc
