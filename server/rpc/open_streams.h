// The streams that are open. Their clients may keep them so for ever, and shutdown cannot wait.
#pragma once

#include <mutex>
#include <set>

namespace fenc {

// Safe for any number of threads.
class OpenStreams {
 public:
  class Stream {
   public:
    virtual ~Stream() = default;

    // Answers what it has read, and then ends.
    virtual void Close() = 0;
  };

  void Add(Stream& stream) {
    const std::lock_guard lock(mutex_);
    streams_.insert(&stream);
    if (closed_) stream.Close();
  }

  void Remove(Stream& stream) {
    const std::lock_guard lock(mutex_);
    streams_.erase(&stream);
  }

  // Those that open later too.
  void CloseAll() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    for (Stream* stream : streams_) stream->Close();
  }

 private:
  std::mutex mutex_;
  std::set<Stream*> streams_;
  bool closed_ = false;
};

}  // namespace fenc
