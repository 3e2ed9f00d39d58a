// The streams that are open. Their clients may keep them so for ever, and shutdown cannot wait.
#pragma once

#include <mutex>
#include <set>

#include <absl/status/status.h>
#include <absl/strings/str_cat.h>

namespace fenc {

// Safe for any number of threads.
class OpenStreams {
 public:
  class Stream {
   public:
    virtual ~Stream() = default;

    // Answers what it has read, and then ends.
    virtual void Close(const absl::Status& why) = 0;
  };

  explicit OpenStreams(int limit) : limit_(limit) {}

  void Add(Stream& stream) {
    const std::lock_guard lock(mutex_);
    if (closed_) return stream.Close(Stopping());
    if (std::ssize(streams_) >= limit_) {
      return stream.Close(absl::UnavailableError(
          absl::StrCat(limit_, " streams are open, which is --max-streams; retry later")));
    }
    streams_.insert(&stream);
  }

  void Remove(Stream& stream) {
    const std::lock_guard lock(mutex_);
    streams_.erase(&stream);
  }

  // Those that open later too.
  void CloseAll() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    for (Stream* stream : streams_) stream->Close(Stopping());
  }

 private:
  static absl::Status Stopping() {
    return absl::UnavailableError("the server is stopping; open a new stream");
  }

  const int limit_;
  std::mutex mutex_;
  std::set<Stream*> streams_;
  bool closed_ = false;
};

}  // namespace fenc
