#pragma once

#include <string>
#include <variant>

#include "agent/switches/profile.h"

namespace fabricscope::agent {

// One value as a switch gave it. Counts come as numbers or as text, and stay whole either way.
struct Field {
  std::variant<uint64_t, double, std::string> value;
  bool wraps = false;  // at 2^32

  std::optional<uint64_t> whole() const;
  std::optional<double> real() const;
  std::string text() const;
};

// Gathers the fields of one switch into a reading, and counts those that make no sense.
class FieldSorter {
 public:
  explicit FieldSorter(const Profile& profile) : profile_(profile) {}

  // `index` is the switch's own. Give a port's fields in the order of their rules.
  void add(size_t rule, std::optional<uint32_t> index, const Field& field, PortReading& port);
  // Notes something else that went wrong. Only the first is told.
  void complain(std::string problem);
  Reading finish(std::vector<PortReading> ports);

 private:
  const Profile& profile_;
  Reading reading_;
};

}  // namespace fabricscope::agent
