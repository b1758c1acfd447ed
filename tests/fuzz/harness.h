#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"
#include "common/base/time.h"

namespace google::protobuf {
class Message;
}

namespace fabricscope::fuzz {

inline constexpr Time kNow = from_micros(1'790'000'000'000'000);

// The readers that took an input for good, so that a test can tell that the seeds reach them all.
using Reached = std::set<std::string>;

// Throws if an invariant is broken. That fails a test, and is a crash to libFuzzer.
void require(bool holds, std::string_view invariant, std::string_view detail = "");
// A peer could parse it, which among other things means that its texts are UTF-8.
void require_sendable(const google::protobuf::Message& message);

// Whether `result` has a value, which is then noted. A refusal must give a cause.
template <class Outcome>
bool accepted(const Outcome& result, const std::string& reader, Reached& reached) {
  if (result) {
    reached.insert(reader);
  } else {
    require(!result.error().message.empty(), "a refusal has a cause", reader);
  }
  return result.has_value();
}

// An input of several files has "-=-=-" and a newline between them.
std::vector<std::string_view> files_in(std::string_view input);

// This process's own folder, which goes when it exits.
const std::filesystem::path& scratch_folder();
std::filesystem::path write_scratch(const std::string& name, std::string_view content);

// An input read as a script of choices. Past its end it gives zeros.
class Script {
 public:
  explicit Script(std::string_view bytes) : rest_(bytes) {}

  bool ended() const { return rest_.empty(); }
  uint8_t byte();
  size_t below(size_t limit) { return byte() % limit; }  // a limit of 1 to 256
  // Small, at the edge of a type's range, near `current`, or anything.
  uint64_t integer(uint64_t current = 0);
  // The next `size` bytes, or as many as are left.
  std::string_view take(size_t size);
  std::string_view bytes() { return take(byte()); }

  // Changes, adds or clears one field at any depth. Mutated bytes of a message seldom parse, and
  // hardly ever name a flow or a port; an edit of a sound message always does the first.
  void edit(google::protobuf::Message& message);
  // Up to `most` edits.
  void edit(google::protobuf::Message& message, size_t most);

 private:
  std::string_view rest_;
};

}  // namespace fabricscope::fuzz
