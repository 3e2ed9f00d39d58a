// Tells the user, on stderr, how far a long read has come and what was noticed on the way.
#pragma once

#include <string>

#include <absl/time/time.h>

#include "client/csv/reader.h"

namespace fenc::client {

// One line that rewrites itself on a terminal; a line now and then in a log. Quick work shows none.
class Progress {
 public:
  explicit Progress(std::string activity);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void Update(const CsvReader& reader);

 private:
  std::string activity_;
  bool terminal_;
  bool shown_ = false;
  absl::Time due_;
};

void PrintNote(const std::string& note);
void PrintNotes(const CsvReader& reader);

}  // namespace fenc::client
