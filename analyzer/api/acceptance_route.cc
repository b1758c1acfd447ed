#include "analyzer/api/acceptance_route.h"

#include "analyzer/acceptance/readings.h"
#include "common/base/nearest.h"
#include "common/base/text.h"
#include "common/formats/host_list.h"

namespace fabricscope::analyzer {
namespace {

constexpr size_t kMostHostsRead = 256;
// An incident's first sign may be this much older than its opening.
constexpr Duration kLongestOnset = 15min;
// The year 2255.
constexpr int64_t kLatestMicros = int64_t{1} << 53;

Result<bool> switch_in(const http::Request& request, const std::string& name, bool usual) {
  const std::string text = request.parameter(name, usual ? "true" : "false");
  if (text != "true" && text != "false") return fail("{} must be true or false", name);
  return text == "true";
}

Result<acceptance::Question> question_in(const http::Request& request) {
  const auto uplinks = switch_in(request, "uplinks", true);
  FABRICSCOPE_TRY(uplinks);
  acceptance::Question question{.uplinks = *uplinks};
  for (const auto& [name, time] :
       {std::pair("since", &question.since), std::pair("probes_since", &question.probes_since),
        std::pair("probes_until", &question.probes_until)}) {
    if (!request.query.contains(name)) continue;
    const auto micros = parse_number<int64_t>(request.parameter(name));
    if (!micros || *micros < 0 || *micros > kLatestMicros)
      return fail("{} must be a Unix time in microseconds", name);
    *time = from_micros(*micros);
  }
  return question;
}

http::Response refuse_host(const Topology& topology, const std::string& name) {
  if (topology.find_device(name)) return http::refusal(400, name + " is a switch, not a host");
  std::vector<std::string_view> known;
  for (const Device& it : topology.devices()) {
    if (it.is_host) known.push_back(it.name);
  }
  return http::refuse_unknown(fmt::format("the topology has no host named '{}'", name),
                              nearest_names(name, known));
}

}  // namespace

http::Response show_cable_readings(const Sources& sources, const acceptance::SeenCables& seen,
                                   const http::Request& request) {
  const auto names = expand_host_list(request.parameter("hosts"));
  if (!names) return http::refusal(400, "hosts: " + names.error().message);
  if (names->size() > kMostHostsRead)
    return http::refusal(400, fmt::format("ask about at most {} hosts at a time", kMostHostsRead));
  const auto question = question_in(request);
  if (!question) return http::refusal(400, question.error().message);
  const auto skip_unknown = switch_in(request, "skip_unknown", false);
  if (!skip_unknown) return http::refusal(400, skip_unknown.error().message);
  if (auto refusal = refuse_before_a_topology(sources)) return *refusal;

  const Evidence& evidence = sources.engine.evidence();
  std::vector<DeviceId> hosts;
  for (const std::string& name : *names) {
    const auto host = evidence.topology().find_host(name);
    if (!host && !*skip_unknown) return refuse_host(evidence.topology(), name);
    if (host) hosts.push_back(*host);
  }
  const Time since = question->since.value_or(evidence.now());
  auto resolved = sources.store.resolved_that_began({since - kLongestOnset, evidence.now()});
  if (!resolved) return http::refusal(500, resolved.error().message);
  resolved->insert(resolved->end(), sources.unsaved.begin(), sources.unsaved.end());
  return reply(
      sources, request,
      acceptance::read_cables(sources.engine, seen, std::move(*resolved), hosts, *question));
}

}  // namespace fabricscope::analyzer
