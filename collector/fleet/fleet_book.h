#pragma once

#include <filesystem>
#include <functional>
#include <map>

#include "common/base/time.h"
#include "common/fabric/topology.h"
#include "proto/cluster.pb.h"

namespace fabricscope::collector {

// Says which key each agent's name belongs to, and keeps the probe control and the analyzers' duty.
// An enrolment token is on every host, so it proves no name: a name is the first comer's.
class FleetBook {
 public:
  struct Enrolment {
    enum class State : uint8_t { kEnrolled, kForgotten, kRevoked };

    std::string name;
    State state = State::kEnrolled;
    std::string key;
    // Good until `key` is first used, since the reply that brought that may have been lost.
    std::string earlier_key;
    Time since;
    Time until;
  };

  // Stores a change, all or none.
  using Keeper = std::function<Result<>(const stored::Fleet& change)>;

  // A copy that only follows another's changes.
  FleetBook() = default;
  void follow(const stored::Fleet& change);

  // `first_key` is for a new book.
  static Result<FleetBook> open(const stored::Fleet& kept, Keeper keeper,
                                const wire::ProbeKey& first_key, Time now);
  static Result<stored::Fleet> read(const std::filesystem::path& path);
  static Result<FleetBook> open(const std::filesystem::path& path, const wire::ProbeKey& first_key,
                                Time now);

  const stored::ProbeControl& control() const { return control_; }
  Result<> keep(const stored::ProbeControl& control);

  const wire::Duty& duty() const { return duty_; }
  Result<> keep(const wire::Duty& duty);

  // That of this host, under any spelling that the topology would take for it. Null if there is
  // none.
  const Enrolment* find(const Topology& topology, const std::string& name) const;
  // There are several where hosts of two domains have enrolled, and the topology has one for both.
  std::vector<const Enrolment*> find_all(const Topology& topology, const std::string& name) const;
  // Each in place of what `find` gives; all or none.
  Result<> keep(const Topology& topology, const std::vector<Enrolment>& enrolments);
  // By the name without its domain, in lower case.
  const std::multimap<std::string, Enrolment>& enrolments() const { return enrolments_; }

 private:
  Result<> make(const stored::Fleet& change);
  void remove(const std::string& name);

  Keeper keeper_;
  wire::Duty duty_;
  stored::ProbeControl control_;
  std::multimap<std::string, Enrolment> enrolments_;
};

}  // namespace fabricscope::collector
