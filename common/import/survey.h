#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"
#include "common/fabric/topology.h"

namespace fabricscope::import {

// One of a user's files, decoded to UTF-8 with "\n" between its lines.
struct Document {
  std::string name;  // for messages
  std::string text;
};

// What one file says of a fabric, as it spells it. What it does not say is empty, and a line is 0
// where its format has none to give.
struct Survey {
  struct Device {
    std::string name;
    std::optional<bool> is_host;
    Location location;
    uint32_t line = 0;
    Segment segment = 0;
  };
  struct End {
    uint32_t device = 0;  // position in `devices`
    std::string port;
    std::optional<IpAddress> address;
    // Another name that the same port goes by, such as its alias or its MAC address.
    std::string alias;
    Segment segment = 0;
  };
  struct Cable {
    End a;
    End b;
    std::optional<double> speed_gbps;
    std::string label;
    // The format itself shows that it belongs to the management network.
    bool is_management = false;
    uint32_t line = 0;
    bool is_circuit = false;
  };
  // Something that was left out or assumed, for the user to know.
  struct Note {
    uint32_t line = 0;
    std::string text;
  };

  // A device or a cable may be listed more than once, and a cable from either end.
  std::vector<Device> devices;
  std::vector<Cable> cables;
  std::vector<Note> notes;
  std::optional<IpAddress> segment_block;
};

struct Format {
  const char* name;  // as `--format` takes it
  // Quick, and sure enough that no other format's file passes.
  bool (*recognizes)(const Document& document);
  // Errors read "NAME:LINE: cause".
  Result<Survey> (*read)(const Document& document);
};

}  // namespace fabricscope::import
