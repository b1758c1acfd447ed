#include "analyzer/page/device_view.h"

#include "analyzer/api/coverage.h"
#include "analyzer/live_jobs/job_book.h"
#include "common/base/text.h"

namespace fabricscope::page {
namespace {

constexpr int kMostJobsOfAHost = 20;

uint32_t lost_across(const analyzer::Evidence& evidence, PortId port) {
  uint32_t lost = 0;
  for (const LinkId link : {link_from(port), link_into(port)}) {
    for (const analyzer::LegId leg : evidence.legs().on(link)) {
      evidence.flows().each_loss(leg, [&](const analyzer::Loss& loss) {
        lost += evidence.view_window().contains(loss.sent_at) ? 1 : 0;
      });
    }
  }
  return lost;
}

}  // namespace

std::string_view agent_state(const analyzer::Evidence& evidence, DeviceId host) {
  const analyzer::AgentHistory* agent = evidence.agent_on(host);
  if (agent == nullptr) return "missing";
  if (agent->stopped) return "stopped";
  if (!evidence.is_heard(*agent)) return "silent";
  return agent->registration.paused() ? "paused" : "reporting";
}

api::DeviceView describe_device(const analyzer::Evidence& evidence, const Atlas& atlas, DeviceId id,
                                Window window) {
  const Topology& topology = evidence.topology();
  const Device& device = topology.device(id);
  api::DeviceView view;
  view.set_name(device.name);
  view.set_type(device.is_host ? "host" : "switch");
  view.set_tier(atlas.spot(id).tier);
  view.set_standing(standing_of(device));
  view.set_rack(device.location.rack);
  view.set_position(device.location.position);
  view.set_ports(static_cast<uint32_t>(device.ports.size()));
  view.set_window_seconds(static_cast<uint32_t>(analyzer::Evidence::kViewWindow / 1s));
  if (device.is_host) view.set_agent(std::string(agent_state(evidence, id)));
  for (const auto& [job_id, job] : evidence.jobs().jobs()) {
    if (!job.has_ended() && view.jobs_size() < kMostJobsOfAHost &&
        std::ranges::binary_search(job.hosts, device.name))
      view.add_jobs(printable(job_id));
  }

  std::vector<std::pair<uint32_t, PortId>> ports;
  ports.reserve(device.ports.size());
  for (const PortId port : device.ports) ports.emplace_back(lost_across(evidence, port), port);
  std::ranges::stable_sort(ports, std::greater(), [](const auto& it) { return it.first; });
  for (const auto& [lost, port] : window.cut(ports, view)) {
    api::DeviceView::Cable& cable = *view.add_cables();
    cable.set_port(topology.port_name(port));
    cable.set_far_end(topology.port_name(far_end(port)));
    cable.set_to_host(topology.is_nic(far_end(port)));
    cable.set_label(std::string(topology.label(port)));
    *cable.mutable_out() = describe_link(evidence, link_from(port));
    *cable.mutable_in() = describe_link(evidence, link_into(port));
  }
  return view;
}

}  // namespace fabricscope::page
