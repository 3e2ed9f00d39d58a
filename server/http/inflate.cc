#include "server/http/inflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include <span>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>

#include "base/status.h"
#include "server/http/message.h"
#include "server/protocol/sizes.h"

namespace fenc {
namespace {

// Gives the inflated size, or stops once that is past `most`. Whenever `room` is full, it is
// written again from its start.
absl::StatusOr<int64_t> InflateInto(std::string_view body, std::span<Bytef> room, int64_t most) {
  constexpr int kGzipOrZlibHeader = 32;
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(body.data()),
                  .avail_in = static_cast<uInt>(body.size())};
  int state = inflateInit2(&stream, MAX_WBITS + kGzipOrZlibHeader);
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  while (state == Z_OK && std::cmp_less_equal(stream.total_out, most)) {
    if (stream.avail_out == 0) {
      stream.next_out = room.data();
      stream.avail_out = static_cast<uInt>(room.size());
    }
    state = inflate(&stream, Z_NO_FLUSH);
  }
  if (state == Z_OK || (state == Z_STREAM_END && stream.avail_in == 0))
    return static_cast<int64_t>(stream.total_out);
  const char* why = state == Z_STREAM_END ? "more bytes follow it" : "it ends early";
  return Invalid("the body is not what its Content-Encoding says: ",
                 stream.msg != nullptr ? stream.msg : why);
}

}  // namespace

bool IsInflatable(std::string_view encoding) {
  return absl::EqualsIgnoreCase(encoding, "gzip") || absl::EqualsIgnoreCase(encoding, "deflate");
}

// The first pass only counts, so that a small body cannot take more memory than a large one may.
absl::StatusOr<HostBuffer> Inflate(std::string_view body, int64_t max_request_bytes,
                                   absl::FunctionRef<absl::Status(int64_t bytes)> reserve) {
  const int64_t most = max_request_bytes + kEnvelopeBytes;
  std::vector<Bytef> scratch(32 << 10);
  FENC_ASSIGN_OR_RETURN(const int64_t size, InflateInto(body, scratch, most));
  if (size > most) {
    return absl::ResourceExhaustedError(absl::StrCat("the body inflates to at least ", size,
                                                     " bytes; --max-request-bytes is ",
                                                     max_request_bytes));
  }
  FENC_RETURN_IF_ERROR(reserve(size));
  FENC_ASSIGN_OR_RETURN(const HostBuffer room, HostBuffer::Allocate(size + int64_t{kBodyPadding}));
  FENC_RETURN_IF_ERROR(
      InflateInto(body, std::span(room.data<Bytef>(), room.size()), size).status());
  return room.Part(0, size);
}

}  // namespace fenc
