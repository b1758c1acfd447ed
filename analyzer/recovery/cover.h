#pragma once

#include <set>
#include <unordered_map>

#include "analyzer/recovery/journal.h"
#include "analyzer/recovery/situation.h"

namespace fabricscope::recovery {

// Which incidents are accounted for, by a silence or by an action that has itself taken a link
// down. It lasts until those or the topology change.
class Cover {
 public:
  Cover(const Topology& topology, const Journal& journal, Time now);

  // The id of what accounts for it, or empty. One that is still seen a little after a silence has
  // ended is news again. One that only waits to resolve is not.
  std::string of(const api::Incident& incident) const;
  // The same, but for an incident that was there before the work began.
  std::string of_cause(const api::Incident& incident) const;
  // The silence that is in force on it, or empty.
  std::string at_work_on(const Component& component) const;

 private:
  struct Spell {
    std::string id;
    Time from;
    Time until;
    Duration grace;
    const stored::Action* action = nullptr;
  };
  using Index = std::unordered_multimap<uint32_t, size_t>;  // to positions in `spells_`

  void add(const Component& component);
  bool holds(const Spell& spell, const api::Incident& incident) const;
  template <class Holds>
  const Spell* find(const Index& index, uint32_t key, Holds holds) const;
  const Spell* over(const Component& suspect, const api::Incident& incident) const;
  const Spell* over(const api::Incident& incident) const;

  const Topology& topology_;
  Time now_;
  std::vector<Spell> spells_;
  std::set<std::string> acted_on_;  // incidents
  Index devices_;
  Index cables_;
};

}  // namespace fabricscope::recovery
