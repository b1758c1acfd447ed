#include "agent/switches/switch_config.h"

#include <algorithm>
#include <charconv>
#include <set>

#include <boost/algorithm/string/replace.hpp>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/fabric/topology.h"
#include "common/formats/host_list.h"

namespace fabricscope::agent {
namespace {

constexpr uint16_t kSnmpPort = 161;
constexpr uint16_t kGnmiPort = 9339;
constexpr size_t kMostSwitches = 16384;

// A GUID or an M_Key. sysfs writes a GUID in four groups.
std::optional<uint64_t> parse_hex64(const std::string& text) {
  std::string digits = boost::replace_all_copy(text, ":", "");
  if (digits.starts_with("0x") || digits.starts_with("0X")) digits.erase(0, 2);
  const char* end = digits.data() + digits.size();
  uint64_t value = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, value, 16);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

// Reads the keys of one entry, for one of the switches that it names.
class SwitchEntry {
 public:
  SwitchEntry(const YamlValue& entry, const std::filesystem::path& folder, SwitchConfig& config)
      : entry_(entry), folder_(folder), config_(config) {}

  void read_snmp() {
    entry_.expect_keys({"name", "profile", "address", "community_file", "username", "auth_protocol",
                        "auth_password_file", "privacy_protocol", "privacy_password_file"});
    read_address(kSnmpPort);
    config_.username = text("username");
    config_.community_file = file("community_file");
    config_.auth_password_file = file("auth_password_file");
    config_.privacy_password_file = file("privacy_password_file");
    if (config_.username.empty() == config_.community_file.empty()) {
      entry_.refuse("an SNMP switch needs community_file (v2c) or username (v3), and not both");
    }
    require_together("username", "auth_password_file");
    require("auth_protocol", "username");
    require("privacy_password_file", "username");
    require("privacy_protocol", "privacy_password_file");
    if (const auto it = entry_.find("auth_protocol")) {
      config_.auth_protocol =
          it->one_of({"md5", "sha", "sha-224", "sha-256", "sha-384", "sha-512"});
    }
    if (const auto it = entry_.find("privacy_protocol")) {
      config_.privacy_protocol = it->one_of({"aes", "aes-192", "aes-256"});
    }
  }

  void read_gnmi() {
    entry_.expect_keys({"name", "profile", "address", "username", "password_file", "tls", "ca_file",
                        "certificate_file", "key_file", "server_name"});
    read_address(kGnmiPort);
    config_.username = text("username");
    config_.password_file = file("password_file");
    config_.ca_file = file("ca_file");
    config_.certificate_file = file("certificate_file");
    config_.key_file = file("key_file");
    config_.server_name = text("server_name");
    if (const auto it = entry_.find("tls")) config_.tls = it->boolean();
    require_together("username", "password_file");
    require_together("certificate_file", "key_file");
    for (const char* key : {"password_file", "ca_file", "certificate_file", "server_name"}) {
      if (!config_.tls && entry_.find(key)) entry_.refuse(fmt::format("{} needs tls", key));
    }
  }

  void read_infiniband() {
    entry_.expect_keys({"name", "profile", "guid", "local_device", "local_port", "m_key_file",
                        "subnet", "adaptive_routing"});
    config_.local_device = text("local_device");
    if (const auto it = entry_.find("local_port")) {
      config_.local_port = static_cast<uint8_t>(it->integer(1, 254));
    }
    config_.m_key_file = file("m_key_file");
    if (const auto it = entry_.find("subnet")) config_.is_subnet = it->boolean();
    if (const auto it = entry_.find("adaptive_routing")) {
      if (!config_.is_subnet) entry_.refuse("adaptive_routing needs subnet: true");
      config_.adaptive_routing = it->boolean();
    }
    const std::string guid = text("guid");
    if (guid.empty()) return;
    if (config_.is_subnet) entry_.refuse("a guid is for one switch, and not for a subnet");
    config_.guid = parse_hex64(guid).value_or(0);
    if (config_.guid == 0) {
      entry_.at("guid").refuse(fmt::format("'{}' is not a GUID such as 0x2c5eab0300b87b40", guid));
    }
  }

 private:
  std::string text(const char* key) const {
    const auto value = entry_.find(key);
    return value ? boost::replace_all_copy(value->text(), "{name}", config_.name) : "";
  }

  std::filesystem::path file(const char* key) const {
    return entry_.find(key) ? folder_ / text(key) : std::filesystem::path();
  }

  void require(const char* key, const char* needed) const {
    if (entry_.find(key) && !entry_.find(needed))
      entry_.refuse(fmt::format("{} needs {}", key, needed));
  }

  void require_together(const char* one, const char* other) const {
    require(one, other);
    require(other, one);
  }

  // "HOST", "HOST:PORT", "[IPV6]:PORT" or a bare IPv6 address.
  void read_address(uint16_t usual_port) {
    const std::string whole = entry_.find("address") ? text("address") : config_.name;
    if (whole.find('@') != std::string::npos)
      entry_.refuse("an address cannot hold '@'; credentials have keys and files of their own");
    std::string_view host = whole;
    std::optional<uint16_t> port = usual_port;
    const size_t colon = host.rfind(':');
    if (colon != std::string_view::npos && (host.find(':') == colon || host[colon - 1] == ']')) {
      port = parse_number<uint16_t>(host.substr(colon + 1));
      host = host.substr(0, colon);
    }
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
    if (host.empty() || host.find_first_of(" /[]{}") != std::string_view::npos || !(port > 0)) {
      entry_.refuse(fmt::format("'{}' is not an address such as HOST or HOST:PORT", whole));
    }
    config_.host = host;
    config_.port = port.value_or(0);
  }

  const YamlValue& entry_;
  const std::filesystem::path& folder_;
  SwitchConfig& config_;
};

SwitchConfig read_switch(const YamlValue& entry, const std::string& name, const Profiles& profiles,
                         const std::filesystem::path& folder) {
  SwitchConfig config{name, profiles.named(entry.at("profile"))};
  SwitchEntry reader(entry, folder, config);
  if (config.profile->protocol == "snmp") {
    reader.read_snmp();
  } else if (config.profile->protocol == "gnmi") {
    reader.read_gnmi();
  } else {
    reader.read_infiniband();
  }
  return config;
}

}  // namespace

std::string SwitchConfig::address() const {
  return fmt::format(fmt::runtime(host.find(':') == std::string::npos ? "{}:{}" : "[{}]:{}"), host,
                     port);
}

std::vector<SwitchConfig> read_switches(const YamlValue& list, const Profiles& profiles,
                                        const std::filesystem::path& folder) {
  std::vector<SwitchConfig> switches;
  std::set<std::string> seen;
  for (const YamlValue& entry : list.items("a switch")) {
    const YamlValue listed = entry.at("name");
    const auto names = expand_host_list(listed.text());
    if (!names) listed.refuse(names.error().message);
    if (names->size() > 1 && entry.find("guid")) entry.refuse("a guid is for one switch alone");
    for (const std::string& name : *names) {
      if (const auto problem = device_name_problem(name)) {
        listed.refuse(fmt::format("'{}' {}", name, *problem));
      }
      if (!seen.insert(name).second) listed.refuse(fmt::format("{} is listed twice", name));
      if (seen.size() > kMostSwitches)
        listed.refuse(fmt::format("there are over {} switches", kMostSwitches));
      switches.push_back(read_switch(entry, name, profiles, folder));
      if (names->size() > 1 && switches.back().is_subnet)
        listed.refuse("a subnet has one name, and not a list of its switches");
    }
  }
  return switches;
}

Result<std::string> read_secret(const std::filesystem::path& path) {
  const auto content = read_file(path, 4096);
  FABRICSCOPE_TRY(content);
  std::string_view secret = *content;
  if (secret.starts_with("\xef\xbb\xbf")) secret.remove_prefix(3);
  secret = trim(secret);
  if (secret.empty() ||
      !std::all_of(secret.begin(), secret.end(), [](char c) { return c >= ' ' && c <= '~'; })) {
    return fail("{} must hold one line of printable ASCII", path.string());
  }
  return std::string(secret);
}

Result<uint64_t> read_m_key(const std::filesystem::path& path) {
  const auto text = read_secret(path);
  FABRICSCOPE_TRY(text);
  const auto key = parse_hex64(*text);
  if (!key) return fail("{} must hold an M_Key of up to 16 hexadecimal digits", path.string());
  return *key;
}

Result<> check_files(const SwitchConfig& config) {
  if (!config.m_key_file.empty()) FABRICSCOPE_TRY(read_m_key(config.m_key_file));
  for (const auto* path : {&config.community_file, &config.auth_password_file,
                           &config.privacy_password_file, &config.password_file}) {
    if (!path->empty()) FABRICSCOPE_TRY(read_secret(*path));
  }
  for (const auto* path : {&config.ca_file, &config.certificate_file, &config.key_file}) {
    if (!path->empty()) FABRICSCOPE_TRY(read_file(*path));
  }
  return {};
}

}  // namespace fabricscope::agent
