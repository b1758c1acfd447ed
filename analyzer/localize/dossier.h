#pragma once

#include "analyzer/localize/localizer.h"

namespace fabricscope::analyzer {

// A fault with the counts that bear on it, ready to be put into words.
struct Dossier {
  // A leg that may cross the likeliest candidate.
  struct Witness {
    LegId leg;
    float share;
    Tally counts;
  };
  // Something else that an engineer would ask about.
  struct Alternative {
    Component component;
    double lost_elsewhere = 0;  // of the fault's losses, those that did not cross it
    Tally apart;                // on its legs that avoid the fault; zero if they are too many
  };

  Fault fault;
  std::vector<Witness> witnesses;  // the most lost first
  std::vector<Alternative> alternatives;
  double background = 0;

  const Component& likeliest() const { return fault.likeliest(); }
  // The legs of the witnesses that lost something, which are the first.
  std::vector<LegId> lossy() const;
  // The witnesses that are about as likely to cross it as those that lost. The others would only
  // dilute a pooled count.
  struct Pool {
    std::vector<LegId> legs;
    Tally counts;
    double share = 0;  // these two are means over its packets
    double links = 0;
  };
  Pool pool(const LegTable& legs) const;
};

std::vector<Dossier::Witness> witnesses_to(const Observations& observations,
                                           const Component& component);
void add_alternatives(const Observations& observations, Dossier& dossier);

// Whether a tenth or more of these legs cross it.
bool is_on_many(const LegTable& table, const Component& component, std::span<const LegId> legs);

// One cable is one fault, even if it loses differently each way. Makes `kept` the fault of the
// whole cable if `other` is that of its other direction, and says whether it was.
bool join_directions(Dossier& kept, const Dossier& other);

}  // namespace fabricscope::analyzer
