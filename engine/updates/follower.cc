#include "engine/updates/follower.h"

#include "base/status.h"

namespace fenc {
namespace {

// Writers compact well before the first of these, and that brings a reload by itself.
constexpr int64_t kReloadAtBytes = 64 << 20;
constexpr int64_t kMaxBytes = 128 << 20;

}  // namespace

UpdateFollower::UpdateFollower(const Model& model, UpdateLog log)
    : log_(std::move(log)), overlay_(model, log_.tables()), state_{log_.position()} {}

UpdateFollower::State UpdateFollower::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

void UpdateFollower::Poll(std::chrono::nanoseconds patience) {
  overlay_.Tidy();
  absl::Status trouble = must_reload_ ? absl::OkStatus() : Advance();
  if (trouble.ok() && !must_reload_) trouble = CheckLastIsThere(patience);
  // A compaction removes the updates that it has folded, and its ONNX file is about to be loaded.
  const bool is_replaced = FileStamp::Of(log_.model_file()) != log_.model_stamp();
  if (is_replaced) trouble = absl::OkStatus();
  const bool wants_reload = must_reload_ || overlay_.bytes() > kReloadAtBytes;
  const std::lock_guard lock(mutex_);
  state_ = {log_.position(), std::move(trouble), wants_reload, is_replaced};
}

absl::Status UpdateFollower::Advance() {
  UpdateLog ahead = log_;
  const UpdateLog::News news = ahead.ReadOn(kMaxBytes - overlay_.bytes());
  const std::vector<const TableChanges*> changes = news.changes();
  const bool can_take = std::ranges::all_of(
      changes, [this](const TableChanges* each) { return overlay_.CanTake(*each); });
  must_reload_ = !can_take || news.was_cut_short || news.has_diverged;
  if (!can_take || news.deltas.empty()) return news.trouble;
  FENC_RETURN_IF_ERROR(Annotate(overlay_.Take(changes, ahead.position().number), "update ",
                                ahead.position().number));
  log_ = std::move(ahead);
  last_stamp_.reset();
  return news.trouble;
}

// The files are the truth. If they have been rolled back, a restart would give other answers.
absl::Status UpdateFollower::CheckLastIsThere(std::chrono::nanoseconds patience) {
  const UpdatePosition& position = log_.position();
  if (position.number == log_.folded().position.number) return absl::OkStatus();
  const std::optional<FileStamp> stamp = FileStamp::Of(log_.PathOf(position.number));
  if (!stamp) {
    const auto now = std::chrono::steady_clock::now();
    gone_since_ = gone_since_.value_or(now);
    must_reload_ = now - *gone_since_ >= patience;
    return absl::OkStatus();
  }
  gone_since_.reset();
  if (stamp == last_stamp_) return absl::OkStatus();
  const absl::StatusOr<Delta> last = log_.Read(position.number);
  FENC_RETURN_IF_ERROR(
      Annotate(last.status(), "update ", position.number, " is served, but its file has changed"));
  must_reload_ = last->position.id != position.id;
  last_stamp_ = stamp;
  return absl::OkStatus();
}

}  // namespace fenc
