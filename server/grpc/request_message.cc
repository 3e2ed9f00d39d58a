// Protobuf would copy each raw tensor into a string. So the top level is walked here, and protobuf
// is given everything else.

#include "server/grpc/request_message.h"

#include <string_view>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include "base/status.h"

namespace fenc {
namespace {

using google::protobuf::internal::WireFormatLite;

constexpr uint32_t kRawInputTag =
    WireFormatLite::MakeTag(inference::ModelInferRequest::kRawInputContentsFieldNumber,
                            WireFormatLite::WIRETYPE_LENGTH_DELIMITED);

class FragmentStream final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  explicit FragmentStream(const Pieces& fragments)
      : next_(fragments.begin()), end_(fragments.end()) {}

  bool Next(const void** data, int* size) override {
    const std::string_view taken = Take(INT32_MAX);
    *data = taken.data();
    *size = static_cast<int>(taken.size());
    return !taken.empty();
  }
  void BackUp(int count) override {
    rest_ = {rest_.data() - count, rest_.size() + count};
    position_ -= count;
  }
  bool Skip(int count) override {
    const int64_t end = position_ + count;
    ReadUpTo(end, [](std::string_view) {});
    return position_ == end;
  }
  int64_t ByteCount() const override { return position_; }

  template <typename Visit>
  void ReadUpTo(int64_t end, Visit&& visit) {
    for (std::string_view piece = Take(end - position_); !piece.empty();
         piece = Take(end - position_))
      visit(piece);
  }

 private:
  std::string_view Take(int64_t most) {
    while (rest_.empty() && next_ != end_) rest_ = *next_++;
    const std::string_view taken = rest_.substr(0, most);
    rest_.remove_prefix(taken.size());
    position_ += std::ssize(taken);
    return taken;
  }

  Pieces::const_iterator next_;
  const Pieces::const_iterator end_;
  std::string_view rest_;
  int64_t position_ = 0;
};

google::protobuf::ArenaOptions RoomForManyInputs() {
  google::protobuf::ArenaOptions options;
  options.start_block_size = 4 << 10;
  options.max_block_size = 64 << 10;
  return options;
}

absl::Status Malformed() { return Invalid("the request is not a ModelInferRequest"); }

}  // namespace

RequestMessage::RequestMessage()
    : arena_(RoomForManyInputs()),
      fields_(inference::ModelInferRequest::default_instance().New(&arena_)) {}

absl::Status RequestMessage::Scan(const Pieces& fragments) {
  FragmentStream scanned(fragments);
  FragmentStream behind(fragments);  // Follows the scan, and hands out what it has passed.
  google::protobuf::io::CodedInputStream scan(&scanned);
  const int64_t size = SizeOf(fragments);
  const auto keep = [](Pieces& in) {
    return [&in](std::string_view piece) { in.push_back(piece); };
  };
  for (int fields = 0; scan.CurrentPosition() < size; ++fields) {
    if (fields == kMaxFields)
      return Invalid("the request has more than ", kMaxFields, " inputs, outputs and parameters");
    const int start = scan.CurrentPosition();
    const uint32_t tag = scan.ReadTag();
    if (tag != kRawInputTag) {
      if (!WireFormatLite::SkipField(&scan, tag)) return Malformed();
      continue;
    }
    int length = 0;
    if (!scan.ReadVarintSizeAsInt(&length)) return Malformed();
    behind.ReadUpTo(start, keep(rest_));
    behind.Skip(scan.CurrentPosition() - start);
    if (!scan.Skip(length)) return Malformed();
    behind.ReadUpTo(scan.CurrentPosition(), keep(raw_inputs_.emplace_back()));
  }
  behind.ReadUpTo(size, keep(rest_));
  // However it is made up, this much becomes a few megabytes at most.
  constexpr int64_t kHarmlessBytes = 64 << 10;
  if (SizeOf(rest_) <= kHarmlessBytes) return ParseRest();
  FragmentStream rest(rest_);
  google::protobuf::io::CodedInputStream counted(&rest);
  FENC_ASSIGN_OR_RETURN(counts_, CountMessage(counted, *fields_));
  return absl::OkStatus();
}

absl::Status RequestMessage::ParseRest() {
  if (rest_.empty()) return absl::OkStatus();
  // Parsing clears the message first, but then fills the same objects again.
  counts_.MakeRoomIn(*fields_);
  FragmentStream stream(rest_);
  const bool parsed = fields_->ParseFromZeroCopyStream(&stream);
  rest_.clear();
  return parsed ? absl::OkStatus() : Malformed();
}

}  // namespace fenc
