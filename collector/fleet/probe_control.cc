#include "collector/fleet/probe_control.h"

#include <algorithm>
#include <array>

#include <openssl/rand.h>

#include "common/base/timestamp.h"

namespace fabricscope::collector {
namespace {

// An agent that is waiting hears at once, and one that has been failing tries again within this.
constexpr Duration kHeardWithin = 30s;

template <class Keep>
void keep_pauses(stored::ProbeControl& control, Keep keep) {
  auto& pauses = *control.mutable_pauses();
  pauses.erase(std::stable_partition(pauses.begin(), pauses.end(), keep), pauses.end());
}

void release_hosts(const std::vector<std::string>& hosts, stored::ProbeControl& control) {
  const std::set<std::string> named(hosts.begin(), hosts.end());
  keep_pauses(control, [&](api::Pause& pause) {
    auto& own = *pause.mutable_hosts();
    if (own.empty()) return !hosts.empty();
    own.erase(std::remove_if(own.begin(), own.end(),
                             [&](const std::string& it) { return named.contains(it); }),
              own.end());
    return !own.empty();
  });
}

}  // namespace

Result<> begin_key_rotation(Time now, stored::ProbeControl& control) {
  if (control.has_coming()) return {};
  if (control.has_going())
    return fail("the last key is still being retired; ask again in half a minute");
  std::array<char, 16> secret{};
  if (RAND_priv_bytes(reinterpret_cast<unsigned char*>(secret.data()), secret.size()) != 1)
    return fail("OpenSSL has no random numbers for the probe key");
  control.mutable_coming()->set_id(control.key().id() + 1);
  control.mutable_coming()->set_secret(secret.data(), secret.size());
  control.set_changed_us(to_micros(now));
  return {};
}

bool advance_control(Time now, Time listening_since, stored::ProbeControl& control) {
  const int pauses = control.pauses_size();
  keep_pauses(control, [&](const api::Pause& it) {
    return !it.has_until() || now < from_timestamp(it.until());
  });
  if ((!control.has_coming() && !control.has_going()) ||
      now - std::max(listening_since, from_micros(control.changed_us())) < kHeardWithin)
    return pauses != control.pauses_size();
  control.clear_going();
  if (control.has_coming()) {
    *control.mutable_going() = control.key();
    *control.mutable_key() = control.coming();
    control.clear_coming();
    control.set_key_since_us(to_micros(now));
  }
  control.set_changed_us(to_micros(now));
  return true;
}

void pause_probes(Time now, const api::FleetOrder& order, const std::vector<std::string>& hosts,
                  stored::ProbeControl& control) {
  // The latest word on a host stands.
  release_hosts(hosts, control);
  api::Pause& pause = *control.add_pauses();
  pause.mutable_hosts()->Assign(hosts.begin(), hosts.end());
  pause.set_by(order.by());
  pause.set_reason(order.reason());
  *pause.mutable_since() = to_timestamp(now);
  if (order.seconds() > 0) *pause.mutable_until() = to_timestamp(now + order.seconds() * 1s);
}

Result<> resume_probes(const std::vector<std::string>& hosts, stored::ProbeControl& control) {
  if (hosts.empty()) {
    control.clear_pauses();
  } else if (std::any_of(control.pauses().begin(), control.pauses().end(),
                         [](const api::Pause& it) { return it.hosts().empty(); })) {
    return fail("all hosts are paused, so resume them all");
  }
  release_hosts(hosts, control);
  return {};
}

PlanControl::PlanControl(const stored::ProbeControl& control) : keys_{control.key()} {
  if (control.has_coming()) keys_.push_back(control.coming());
  if (control.has_going()) keys_.push_back(control.going());
  for (const api::Pause& it : control.pauses()) {
    all_paused_ |= it.hosts().empty();
    paused_.insert(it.hosts().begin(), it.hosts().end());
  }
}

bool PlanControl::has_the_keys_of(const PlanControl& other) const {
  return std::ranges::equal(keys_, other.keys_, {}, &wire::ProbeKey::id, &wire::ProbeKey::id);
}

void PlanControl::complete(const std::string& agent, wire::Plan& plan) const {
  *plan.mutable_key() = keys_[0];
  plan.mutable_other_keys()->Assign(keys_.begin() + 1, keys_.end());
  plan.set_paused(is_paused(agent));
}

}  // namespace fabricscope::collector
