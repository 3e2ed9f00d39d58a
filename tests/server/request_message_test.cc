#include "server/grpc/request_message.h"

#include <random>
#include <string>

#include <google/protobuf/util/message_differencer.h>
#include <gtest/gtest.h>

namespace fenc {
namespace {

// Messages may be joined, which gives their fields in any order.
std::string RandomMessage(std::mt19937& dice) {
  std::string bytes;
  for (auto parts = dice() % 8; parts > 0; --parts) {
    inference::ModelInferRequest part;
    if (dice() % 2 == 0) part.set_model_name(std::string(dice() % 5, 'm'));
    if (dice() % 2 == 0) part.add_raw_input_contents(std::string(dice() % 3 * (dice() % 200), ':'));
    if (dice() % 2 == 0) part.add_inputs()->add_shape(static_cast<int64_t>(dice()));
    if (dice() % 4 == 0) (*part.mutable_parameters())["timeout"].set_int64_param(5);
    bytes += part.SerializeAsString();
    // Unknown fields: a number 7, a fixed 9, and a group 10 that has a field 7 inside.
    if (dice() % 4 == 0) bytes += std::string("\x38\x01\x4d....\x53\x3a\x01x\x54");
  }
  return bytes;
}

TEST(RequestMessage, AgreesWithProtobufHoweverItIsCutOrDamaged) {
  std::mt19937 dice(5);
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string bytes = RandomMessage(dice);
    if (!bytes.empty() && round % 3 == 1)
      bytes[dice() % bytes.size()] = static_cast<char>(dice() % 128);
    if (!bytes.empty() && round % 3 == 2) bytes.resize(dice() % bytes.size());
    Pieces fragments;
    for (size_t at = 0; at < bytes.size(); at += fragments.back().size())
      fragments.push_back(std::string_view(bytes).substr(at, dice() % (round % 2 == 0 ? 4 : 300)));

    inference::ModelInferRequest wanted;
    RequestMessage message;
    const bool parses = message.Scan(fragments).ok() && message.ParseRest().ok();
    ASSERT_EQ(parses, wanted.ParseFromString(bytes)) << round;
    refused += parses ? 0 : 1;
    if (!parses) continue;
    inference::ModelInferRequest whole = message.fields();
    for (const Pieces& raw : message.raw_inputs()) {
      std::string& joined = *whole.add_raw_input_contents();
      joined.resize(SizeOf(raw));
      Gather(raw, joined.data());
    }
    ASSERT_EQ(message.fields().raw_input_contents_size(), 0);
    ASSERT_TRUE(google::protobuf::util::MessageDifferencer::Equals(whole, wanted)) << round;
  }
  EXPECT_GT(refused, 500);
}

TEST(RequestMessage, AHugeListIsRefusedBeforeItIsBuilt) {
  std::string bytes;
  for (int i = 0; i <= RequestMessage::kMaxFields; ++i) bytes += std::string("\x32\x00", 2);
  RequestMessage message;
  EXPECT_EQ(message.Scan({bytes}).code(), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(message.fields().outputs_size(), 0);
}

}  // namespace
}  // namespace fenc
