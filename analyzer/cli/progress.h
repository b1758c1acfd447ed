#pragma once

#include <string>

#include "common/base/time.h"

namespace fabricscope::cli {

// How a long command is going, on standard error. A terminal gets one line that is rewritten, and a
// log gets a dated line now and then.
class Progress {
 public:
  explicit Progress(Duration between_logged);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { rewrite(""); }

  // A line that stays.
  void tell(const std::string& text);
  void show(Time now, const std::string& text);

 private:
  void rewrite(const std::string& text);

  bool on_terminal_;
  Duration between_logged_;
  Time logged_at_;
  std::string shown_;
};

}  // namespace fabricscope::cli
