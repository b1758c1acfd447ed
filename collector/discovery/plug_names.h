#pragma once

#include <map>
#include <optional>
#include <string>

#include "collector/discovery/nic_book.h"
#include "collector/discovery/survey_book.h"
#include "common/fabric/topology.h"

namespace fabricscope::collector {

// A port that a survey speaks of, in the words of the topology where it has any.
struct Plug {
  std::optional<DeviceId> device;
  std::string port;  // empty if only its MAC address or GUID is known
  std::optional<PortId> planned;
};

// Finds out which ports surveys mean. A switch, its neighbour and the file may each have another
// name for one port.
class PlugNames {
 public:
  PlugNames(const Topology& base, const SurveyBook& surveys, const NicBook& nics);

  Plug own(DeviceId device, const wire::Survey::Port& port) const;
  Plug neighbour(const wire::Survey::Neighbour& neighbour) const;

 private:
  using Alias = std::pair<DeviceId, std::string>;

  void add_alias(DeviceId device, const std::string& alias, const Plug& plug);

  const Topology& base_;
  // An alias of several ports leads to a plug with no device.
  std::map<Alias, Plug> by_alias_;
  std::map<std::string, Plug> nics_by_hardware_;
};

}  // namespace fabricscope::collector
