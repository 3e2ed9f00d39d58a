#include "engine/onnx/parse_model.h"

#include <random>
#include <string>

#include <gtest/gtest.h>

#include "base/text.h"
#include "kernels/core/word.h"

namespace fenc {
namespace {

// It has only fields that the parser keeps.
std::string SampleModel() {
  onnx::ModelProto model;
  model.add_opset_import()->set_version(22);
  onnx::ValueInfoProto& input = *model.mutable_graph()->add_input();
  input.set_name("x");
  input.mutable_type()->mutable_tensor_type()->mutable_shape()->add_dim()->set_dim_value(300);
  onnx::TensorProto& tensor = *model.mutable_graph()->add_initializer();
  tensor.add_dims(2);
  tensor.add_int32_data(-1);
  tensor.add_double_data(0.5);
  tensor.set_raw_data("raw");
  tensor.add_external_data()->set_key("location");
  for (int i = 0; i < 2; ++i) {
    onnx::NodeProto& node = *model.mutable_graph()->add_node();
    node.set_op_type("LabelEncoder");
    node.set_domain("ai.onnx.ml");
    onnx::AttributeProto& keys = *node.add_attribute();
    keys.set_name("keys_int64s");
    keys.set_type(onnx::AttributeProto::INTS);
    for (const int64_t key : {INT64_MIN, int64_t{-1}, int64_t{i}, INT64_MAX}) keys.add_ints(key);
    node.add_attribute()->set_type(onnx::AttributeProto::INTS);
    onnx::AttributeProto& texts = *node.add_attribute();
    texts.set_type(onnx::AttributeProto::STRINGS);
    for (const char* text : {"", "Oslo"}) texts.add_strings(text);
    onnx::AttributeProto& floats = *node.add_attribute();
    floats.set_type(onnx::AttributeProto::FLOATS);
    floats.add_floats(1.5F);
  }
  return model.SerializeAsString();
}

absl::Status Parse(std::string& bytes, ParsedModel& parsed, const AdmitBytes& admit = nullptr) {
  return ParseModel(HostBuffer::Adopt(nullptr, bytes.data(), std::ssize(bytes)), parsed, admit);
}

void ExpectSameList(const ParsedModel& parsed, const onnx::AttributeProto& attribute,
                    const onnx::AttributeProto& wanted) {
  if (wanted.type() == onnx::AttributeProto::INTS) {
    EXPECT_TRUE(std::ranges::equal(parsed.lists.at(&attribute).values<int64_t>(), wanted.ints()));
  } else if (wanted.type() == onnx::AttributeProto::FLOATS) {
    EXPECT_TRUE(std::ranges::equal(parsed.lists.at(&attribute).values<float>(), wanted.floats(), {},
                                   ToWord<float>, ToWord<float>));
  } else if (wanted.type() == onnx::AttributeProto::STRINGS) {
    EXPECT_TRUE(std::ranges::equal(parsed.lists.at(&attribute).values<Text>(), wanted.strings(), {},
                                   ViewOf));
  }
}

// Protobuf's own parser is the reference. It also looks into the fields that ours skips, and
// allows groups, so damage may leave the two disagreeing on whether the bytes are a model.
void ExpectSameAsProtobuf(std::string bytes, bool damaged = false) {
  onnx::ModelProto expected;
  const bool valid = expected.ParseFromString(bytes) && expected.has_graph();
  ParsedModel parsed;
  const bool ok = Parse(bytes, parsed).ok();
  ASSERT_TRUE(damaged || ok == valid);
  if (!ok || !valid) return;
  ASSERT_EQ(parsed.proto.graph().node_size(), expected.graph().node_size());
  for (int i = 0; i < expected.graph().node_size(); ++i) {
    const onnx::NodeProto& node = parsed.proto.graph().node(i);
    ASSERT_EQ(node.attribute_size(), expected.graph().node(i).attribute_size());
    EXPECT_EQ(node.op_type(), expected.graph().node(i).op_type());
    for (int j = 0; j < node.attribute_size(); ++j) {
      auto& wanted = *expected.mutable_graph()->mutable_node(i)->mutable_attribute(j);
      ExpectSameList(parsed, node.attribute(j), wanted);
      wanted.clear_ints();
      wanted.clear_floats();
      wanted.clear_strings();
    }
  }
  if (damaged) return;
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
    ExpectSameAsProtobuf(bytes, /*damaged=*/true);
  }
}

TEST(ParseModel, IntegersOfEveryLength) {
  onnx::ModelProto model;
  onnx::AttributeProto& keys = *model.mutable_graph()->add_node()->add_attribute();
  keys.set_type(onnx::AttributeProto::INTS);
  for (int shift = 0; shift < 64; ++shift) {
    for (const uint64_t bits : {uint64_t{1} << 63, UINT64_MAX, uint64_t{0x9E3779B97F4A7C15}})
      keys.add_ints(static_cast<int64_t>(bits >> shift));
  }
  ExpectSameAsProtobuf(model.SerializeAsString());
}

TEST(ParseModel, PackedAndUnpackedIntsMayBeMixed) {
  // graph { node { attribute { ints: 5, ints: [1, 300], type: INTS } } }
  ExpectSameAsProtobuf("\x3a\x0e\x0a\x0c\x2a\x0a\x40\x05\x42\x03\x01\xac\x02\xa0\x01\x07");
}

TEST(ParseModel, AsksForAListsMemoryBeforeTakingIt) {
  onnx::ModelProto model;
  onnx::TensorProto& zeros = *model.mutable_graph()->add_initializer();
  for (int i = 0; i < 100'000; ++i) zeros.add_int64_data(0);  // One byte each in the file.
  std::string bytes = model.SerializeAsString();
  const auto budget = [](int64_t most) {
    return [most](int64_t needed) {
      return needed <= most ? absl::OkStatus() : absl::ResourceExhaustedError("over");
    };
  };
  ParsedModel refused;
  EXPECT_TRUE(absl::IsResourceExhausted(Parse(bytes, refused, budget(890'000))));
  EXPECT_EQ(refused.proto.graph().initializer(0).int64_data_size(), 0);
  ParsedModel admitted;
  EXPECT_TRUE(Parse(bytes, admitted, budget(910'000)).ok());
}

}  // namespace
}  // namespace fenc
