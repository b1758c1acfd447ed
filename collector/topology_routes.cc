#include "collector/topology_routes.h"

#include <set>

#include "common/base/text.h"
#include "common/base/timestamp.h"
#include "common/fabric/topology.h"
#include "proto/acceptance.pb.h"
#include "proto/api.pb.h"

namespace fabricscope::collector {
namespace {

http::Response list_topologies(Store& store, const http::Request& request) {
  const auto spells = store.topologies();
  if (!spells) return http::refusal(500, spells.error().message);
  api::TopologyVersions reply;
  for (const TopologySpell& it : *spells) {
    api::TopologyVersions::Version& entry = *reply.add_versions();
    entry.set_version(topology_version_text(it.version));
    *entry.mutable_since() = to_timestamp(it.since);
    entry.set_devices(it.devices);
    entry.set_cables(it.cables);
  }
  return http::reply(request, reply);
}

// `asked` is "current", "previous", or the start of a version.
std::set<uint64_t> versions_meant(const std::vector<TopologySpell>& spells,
                                  const std::string& asked) {
  std::set<uint64_t> versions;
  for (size_t at = 0; at < spells.size(); ++at) {
    if ((at == 0 && asked == "current") || (at == 1 && asked == "previous") ||
        (!asked.empty() && topology_version_text(spells[at].version).starts_with(asked))) {
      versions.insert(spells[at].version);
    }
  }
  return versions;
}

http::Response show_topology(Store& store, const http::Request& request) {
  const auto spells = store.topologies();
  if (!spells) return http::refusal(500, spells.error().message);
  const std::string asked = request.parameter("version", "current");
  const std::set<uint64_t> versions = versions_meant(*spells, asked);
  if (versions.size() != 1) {
    return http::refusal(
        versions.empty() ? 404 : 409,
        fmt::format("'{}' names {} topology; `fabricscope topology history` lists them", asked,
                    versions.empty() ? "no" : "more than one"));
  }
  const auto topology = store.topology(*versions.begin());
  return topology ? http::reply(request, *topology) : http::refusal(500, topology.error().message);
}

}  // namespace

http::Response show_confirmed_cables(const Discovery& discovery, const http::Request& request) {
  api::ConfirmedCables reply;
  reply.set_topology(topology_version_text(discovery.drawn_version()));
  reply.mutable_confirmed()->Add(discovery.confirmed().begin(), discovery.confirmed().end());
  return http::reply(request, reply);
}

void add_topology_routes(http::Server& server, Store& store) {
  server.route("GET", "/v1/topologies",
               [&store](const http::Request& it) { return list_topologies(store, it); });
  server.route("GET", "/v1/topology",
               [&store](const http::Request& it) { return show_topology(store, it); });
}

}  // namespace fabricscope::collector
