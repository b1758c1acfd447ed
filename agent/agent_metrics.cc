#include "agent/agent_metrics.h"

namespace fabricscope::agent {

void describe_agent(const Agent& agent, Scrape& scrape) {
  scrape.gauge("agent_flows", "Flows that this agent probes.", agent.plan().probed_size());
  scrape.counter("agent_stalls_total", "Times that the agent did not run for a probe timeout.",
                 agent.stalls());
  for (const auto& [port, nic] : agent.nics()) {
    const Scrape::Labels labels = {{"port", port}};
    const ProbeCounters& counters = nic.counters;
    scrape.gauge("agent_nic_up", "Whether the NIC is open for probing.", nic.prober ? 1 : 0,
                 labels);
    scrape.counter("agent_probes_sent_total", "Probes handed to the NIC.", counters.probes_sent,
                   labels);
    scrape.counter("agent_burst_probes_sent_total", "Those of them that were for bursts.",
                   counters.burst_probes_sent, labels);
    scrape.counter("agent_answers_received_total", "Answers to this NIC's probes.",
                   counters.answers_received, labels);
    scrape.counter("agent_answers_sent_total", "Answers to other NICs' probes.",
                   counters.answers_sent, labels);
    scrape.counter("agent_trace_packets_sent_total", "Hop-limited packets sent to learn paths.",
                   counters.trace_packets_sent, labels);
    scrape.counter("agent_send_failures_total", "Probes and answers that the NIC refused.",
                   counters.send_failures, labels);
    scrape.counter("agent_receive_overruns_total", "Times that the receive queue overflowed.",
                   counters.receive_overruns, labels);
    scrape.counter("agent_probes_refused_total",
                   "Probes that were excused, as their peer speaks another wire version.",
                   counters.probes_refused, labels);
    for (size_t reason = 0; reason < kDropReasonNames.size(); ++reason) {
      scrape.counter("agent_packets_dropped_total", "Packets that arrived and were not accepted.",
                     counters.dropped[reason],
                     {{"port", port}, {"reason", kDropReasonNames[reason]}});
    }
  }
}

}  // namespace fabricscope::agent
