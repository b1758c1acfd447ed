#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/nics/selection.h"
#include "agent/probe/loop_prober.h"
#include "agent/probe/nic_prober.h"
#include "common/base/result.h"

namespace fabricscope::agent {

using TransportFactory = std::function<Result<std::unique_ptr<Transport>>(const NicChoice&)>;
using LoopSocketFactory =
    std::function<Result<std::unique_ptr<LoopSocket>>(const NicChoice&, const IpAddress& home)>;

// Why a plan cannot be followed; nothing when it can.
std::optional<std::string> plan_problem(const wire::Plan& plan);

// The logic of an agent: keeps its NICs open, follows its plan, and cuts reports. It has no clock
// and no socket; the caller gives it the time and a way to open transports.
class Agent {
 public:
  static constexpr Duration kRoutineInterval = 10s;
  static constexpr Duration kUrgentInterval = 1s;

  struct Nic {
    NicChoice wanted;
    NicChoice actual;  // differs after a failure to open, or a fallback to UDP
    ProbeCounters counters;
    std::unique_ptr<NicProber> prober;
    std::unique_ptr<LoopProber> loops;  // only beside a prober, and if the plan has loops for it
    bool verbs_worked = false;

    void close() {
      prober.reset();
      loops.reset();
    }
  };

  // `epoch` is greater than that of any earlier agent on this host. Without `open_loops` it sends
  // no loop probes.
  Agent(Time now, std::string name, uint64_t epoch, TransportFactory open_transport,
        LoopSocketFactory open_loops = {});

  // Requires a plan with no problem.
  void set_plan(Time now, wire::Plan plan);
  // Closes what has changed or gone, and opens what is not open. Requires a plan.
  void set_nics(Time now, const std::vector<NicChoice>& choices);
  // Sends these probes over the next second. Flows that the plan lacks are ignored.
  void add_bursts(Time now, const std::vector<wire::Burst>& bursts);
  void add_lookups(Time now, const std::vector<wire::Lookup>& lookups);

  // They go with the next report, which is soon if they are `urgent`. Requires a plan.
  void add_counters(Time now, wire::CounterReport counters, bool urgent);

  // Call at `next_wakeup`, and whenever a transport has something.
  void run(Time now);
  Time next_wakeup() const;
  // Cuts the last report and closes every NIC.
  void stop(Time now);

  wire::Registration registration() const;
  std::vector<wire::Report> take_reports() { return std::exchange(reports_, {}); }
  // Whether a NIC has broken since the last call, so that the host is worth another look.
  bool take_breakage() { return std::exchange(breakage_, false); }

  const wire::Plan& plan() const { return plan_; }
  const std::map<std::string, Nic>& nics() const { return nics_; }
  uint64_t stalls() const { return stalls_; }

 private:
  void open(Time now, Nic& nic);
  void apply_plan(Time now, Nic& nic);
  void apply_loops(Time now, Nic& nic);
  void notice_stall(Time now);
  bool is_bursting() const;
  bool report_is_due(Time now);
  void cut_report(Time now);

  std::string name_;
  uint64_t epoch_;
  TransportFactory open_transport_;
  LoopSocketFactory open_loops_;
  wire::Plan plan_;
  std::map<std::string, Nic> nics_;
  uint64_t openings_ = 0;

  Time last_run_;
  Time urgency_checked_at_;
  uint64_t stalls_ = 0;
  bool breakage_ = false;
  bool urgent_counters_ = false;
  wire::Report period_;  // the report being gathered
  std::string reported_registration_;
  std::vector<wire::Report> reports_;
};

}  // namespace fabricscope::agent
