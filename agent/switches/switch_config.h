#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/switches/profile.h"

namespace fabricscope::agent {

// How to reach one switch. It holds the names of secrets' files and never a secret: they are read
// each time that a connection is made, so that they can be changed while the agent runs.
struct SwitchConfig {
  std::string name;
  std::shared_ptr<const Profile> profile;
  std::string host;
  uint16_t port = 0;
  std::string username;

  // SNMP: v2c with a community, and v3 with a username.
  std::filesystem::path community_file;
  std::string auth_protocol = "sha";
  std::filesystem::path auth_password_file;
  std::string privacy_protocol = "aes";
  std::filesystem::path privacy_password_file;

  // gNMI
  std::filesystem::path password_file;
  bool tls = true;
  std::filesystem::path ca_file;
  std::filesystem::path certificate_file;
  std::filesystem::path key_file;
  std::string server_name;

  // InfiniBand
  bool is_subnet = false;  // every switch that can be found, and not the one with `guid`
  uint64_t guid = 0;
  std::string local_device;
  uint8_t local_port = 0;
  std::filesystem::path m_key_file;
  std::optional<bool> adaptive_routing;  // of a subnet, in place of what its switches say

  // "leaf-0:161" or "[::1]:161"
  std::string address() const;
};

// `list` is the value of the `switches` key. Relative paths start from `folder`.
std::vector<SwitchConfig> read_switches(const YamlValue& list, const Profiles& profiles,
                                        const std::filesystem::path& folder);

// The one line that a file holds. An error does not quote it.
Result<std::string> read_secret(const std::filesystem::path& path);
// The same for a file that holds an M_Key, in hexadecimal.
Result<uint64_t> read_m_key(const std::filesystem::path& path);
// Whether all the files that it names can be read.
Result<> check_files(const SwitchConfig& config);

}  // namespace fabricscope::agent
