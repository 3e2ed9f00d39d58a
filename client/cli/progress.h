// Tells the user, on stderr, how far a long read has come and what was noticed on the way.
#pragma once

#include <string>

#include <absl/time/time.h>

#include "client/csv/row_reader.h"

namespace fenc::client {

// One line that rewrites itself on a terminal; a line now and then in a log. Quick work shows none.
class Progress {
 public:
  explicit Progress(std::string activity);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // `fraction` is 0 if it is not known.
  void Update(const std::string& path, int64_t rows, double fraction);
  void Update(const RowReader& reader) {
    Update(reader.path(), reader.rows_read(), reader.fraction_read());
  }

 private:
  std::string activity_;
  bool terminal_;
  bool shown_ = false;
  absl::Time due_;
};

void PrintNote(const std::string& note);
void PrintNotes(const RowReader& reader);

}  // namespace fenc::client
