#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "agent/counters/reading.h"

namespace fabricscope::agent {

// Reads folders that hold one counter a file. A file that fails costs that counter alone, and is
// left alone for longer each time, since on some devices every failure writes to the kernel's log.
class CounterFiles {
 public:
  using Visit = std::function<void(const char* name, uint64_t value)>;
  using Filter = bool (*)(const char* name);

  // A folder that is not there, and a file that says "N/A", are no error.
  void read(const std::filesystem::path& folder, const Visit& visit, Filter wanted = nullptr);
  // Ends a reading, and gives it the errors and the problem.
  void finish(Reading& reading);

 private:
  struct Failure {
    std::string cause;
    uint32_t count = 0;
    uint64_t retry_at = 0;  // in readings
    uint64_t seen_at = 0;
  };

  bool is_resting(const std::string& path);
  void note_failure(const std::string& path, std::string cause);

  std::map<std::string, Failure> failures_;  // by path
  uint64_t readings_ = 0;
  uint32_t errors_ = 0;
};

}  // namespace fabricscope::agent
