#include "client/cli/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include <absl/strings/str_format.h>
#include <absl/time/clock.h>

#include "client/cli/terminal.h"

namespace fenc::client {
namespace {

constexpr char kClearLine[] = "\r\x1b[K";

absl::Time NextUpdate(bool terminal) { return absl::Now() + absl::Seconds(terminal ? 0.1 : 5); }

}  // namespace

Progress::Progress(std::string activity)
    : activity_(std::move(activity)),
      terminal_(isatty(STDERR_FILENO) != 0),
      due_(NextUpdate(terminal_)) {}

Progress::~Progress() {
  if (shown_ && terminal_) std::fputs(kClearLine, stderr);
}

void Progress::Update(const std::string& path, int64_t rows, double fraction) {
  if (absl::Now() < due_) return;
  due_ = NextUpdate(terminal_);
  shown_ = true;
  std::string bar;
  if (terminal_ && fraction > 0) {
    constexpr int kBarWidth = 20;
    bar =
        absl::StrFormat("[%-*s] ", kBarWidth,
                        std::string(static_cast<size_t>(std::min(fraction, 1.0) * kBarWidth), '#'));
  }
  absl::FPrintF(stderr, "%s%s%s %s: %d rows%s%s", terminal_ ? kClearLine : "", bar, activity_,
                Printable(path), rows,
                fraction > 0 ? absl::StrFormat(", %.0f%%", 100 * fraction) : "",
                terminal_ ? "" : "\n");
}

void PrintNote(const std::string& note) { absl::FPrintF(stderr, "fenc: %s\n", Printable(note)); }

void PrintNotes(const RowReader& reader) {
  for (const std::string& note : reader.Notes()) PrintNote(note);
}

}  // namespace fenc::client
