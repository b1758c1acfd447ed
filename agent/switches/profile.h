#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/counters/name_pattern.h"
#include "agent/counters/reading.h"
#include "common/config/yaml.h"

namespace fabricscope::agent {

// Where a kind of switch keeps one thing.
struct Rule {
  // Beside the metrics, what is needed to make sense of them.
  enum class Role : uint8_t {
    kMetric,
    kPortName,     // of an SNMP interface
    kAlias,        // a port's name in the subscriptions that go by alias
    kTransceiver,  // its serial number
    kModule,       // the name under which a port's transceiver is found
    kModuleLanes,  // those of its lanes that are the port's
    kClearedAt,
    kChangedAt,
  };

  Role role = Role::kMetric;
  Metric::Id metric = Metric::UNSPECIFIED;
  std::optional<uint8_t> index;  // when it is not in the name
  uint32_t first_index = 0;      // what the switch calls priority, lane or queue 0
  double scale = 1;
  std::vector<std::string> true_if;

  // SNMP: a column whose rows begin with an ifIndex and, if `indexed`, end with the index. With
  // `entity` its rows are instead the physical entities whose description matches that.
  std::vector<uint32_t> oid;
  bool indexed = false;
  std::optional<NamePattern> entity;
  // gNMI: a leaf, by its elements and their keys' values in turn.
  std::vector<NamePattern> path;
};

// "/interfaces/interface[name=*]/state"
struct PathElement {
  std::string name;
  std::map<std::string, std::string> keys;
};

struct Subscription {
  std::string text;
  std::vector<PathElement> path;
  std::string target;
  std::string origin;
  bool optional = false;  // a switch that refuses it is still read
  bool slow = false;      // sampled once a minute
  bool by_alias = false;  // a port that has an alias is called by it
};

struct Profile {
  std::string name;
  std::string protocol;     // snmp, gnmi or infiniband
  std::vector<Rule> rules;  // best first
  std::vector<Subscription> subscriptions;
  std::vector<Subscription> survey;  // for neighbours and addresses
  std::string encoding = "json_ietf";
  // The names of the keys in its paths, by which the entries of a list in JSON are known.
  std::vector<std::string> key_names;
};

// The built-in profiles, and then the user's, each of which may extend or replace an earlier one.
class Profiles {
 public:
  Profiles();

  // `list` is the value of a `profiles` key.
  void add(const YamlValue& list);
  std::shared_ptr<const Profile> named(const YamlValue& name) const;

 private:
  std::map<std::string, std::shared_ptr<const Profile>> profiles_;
};

}  // namespace fabricscope::agent
