#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "agent/counters/nic_targets.h"
#include "agent/counters/source.h"

namespace fabricscope::agent {

// Where to look for lldpcli: PATH, and the folders that an ordinary user's PATH lacks.
std::string lldpcli_search_path();

// Asks this host's lldpd what `nics` hear. Its readings hold a survey or nothing, and never fail:
// most hosts have no lldpd, or do not let this user ask it.
std::unique_ptr<Source> make_host_lldp_source(std::string host, std::vector<NicTarget> nics,
                                              const std::filesystem::path& sysfs_root,
                                              std::string search_path = lldpcli_search_path());

}  // namespace fabricscope::agent
