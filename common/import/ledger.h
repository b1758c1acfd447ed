#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/import/survey.h"

namespace fabricscope::import {

struct Source {
  std::string name;
  Survey survey;
  // It is already a topology, so whatever it holds is meant to be there.
  bool is_topology = false;
};

struct Place {
  uint32_t source = 0;
  uint32_t line = 0;
};

// The files that are being merged, and what the user is to be told of them.
class Ledger {
 public:
  // Begins with the readers' own notes.
  explicit Ledger(std::span<const Source> sources);

  std::span<const Source> sources() const { return sources_; }
  std::string name_of(Place place) const;  // cables.csv:12
  tl::unexpected<Error> refuse(Place place, std::string_view cause) const;

  void note(std::string text) { notes_.push_back(std::move(text)); }
  // Reads "LATER: claim, but FIRST earlier". The first stands.
  void warn(Place later, std::string_view claim, Place first, std::string_view earlier);
  // As warn, but an error within one file, where nothing says which to believe.
  Result<> conflict(Place later, std::string_view claim, Place first, std::string_view earlier);

  std::vector<std::string> take_notes();

 private:
  std::span<const Source> sources_;
  std::vector<std::string> notes_;
  size_t conflicts_ = 0;
};

}  // namespace fabricscope::import
