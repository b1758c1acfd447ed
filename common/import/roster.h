#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/fabric/naming.h"
#include "common/import/importer.h"
#include "common/import/ledger.h"

namespace fabricscope::import {

// The devices of all files, each once, and every listing of a cable between two of them.
struct Roster {
  struct Member {
    std::string name;
    std::optional<bool> is_host;
    Location location;
    Segment segment = 0;
  };
  struct Listing {
    const Survey::Cable* cable;
    std::array<uint32_t, 2> devices;  // positions in `members`
    Place place;
    bool is_from_topology = false;
    bool is_management = false;

    const Survey::End& end(size_t side) const { return side == 0 ? cable->a : cable->b; }
  };

  std::vector<Member> members;
  std::vector<Listing> listings;  // in the order of the files
};

// Names match in any letter case, and with or without a domain. Refuses text that a topology
// cannot hold.
Result<Roster> draw_up_roster(Ledger& ledger, const ImportOptions& options);

}  // namespace fabricscope::import
