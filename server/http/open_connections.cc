#include "server/http/open_connections.h"

#include <sys/socket.h>

namespace fenc {

WatchedSocket::WatchedSocket(int socket, OpenConnections& all) : socket_(socket), all_(all) {
  const std::lock_guard lock(all_.mutex_);
  all_.sockets_.insert(this);
}

WatchedSocket::~WatchedSocket() {
  const std::lock_guard lock(all_.mutex_);
  all_.sockets_.erase(this);
}

void WatchedSocket::Enter(State state, Clock::duration time) {
  deadline_ = state == State::kWorking ? Clock::time_point::max() : Clock::now() + time;
  state_ = state;
  next_mark_ = kLeastBytes;
}

void WatchedSocket::NoteProgress(int64_t total) {
  if (total < next_mark_) return;
  deadline_ = Clock::now() + kPatience;
  next_mark_ = total + kLeastBytes;
}

void OpenConnections::Sweep(Cut cut) {
  using enum WatchedSocket::State;
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  for (WatchedSocket* each : sockets_) {
    const WatchedSocket::State state = each->state_;
    const bool is_due = now > each->deadline_.load() || (cut != Cut::kLate && state == kIdle);
    if (!is_due && cut != Cut::kAll) continue;
    const bool is_first = !each->timed_out_.exchange(true);
    shutdown(each->socket_,
             is_first && state == kReading && cut != Cut::kAll ? SHUT_RD : SHUT_RDWR);
  }
}

int64_t OpenConnections::size() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(sockets_);
}

}  // namespace fenc
