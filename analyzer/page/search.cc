#include "analyzer/page/search.h"

#include <bitset>

#include "analyzer/live_jobs/job_book.h"
#include "common/base/nearest.h"
#include "common/base/text.h"
#include "common/formats/host_list.h"

namespace fabricscope::page {
namespace {

enum class Fit : uint8_t { kExact, kStart, kPart, kNone };

Fit fit_of(std::string_view folded, std::string_view query) {
  const size_t at = folded.find(query);
  if (at == std::string_view::npos) return Fit::kNone;
  if (at > 0) return Fit::kPart;
  return folded.size() == query.size() ? Fit::kExact : Fit::kStart;
}

// Only those that are shown get their texts.
struct Hit {
  enum class Kind : uint8_t { kMade, kDevice, kPort };

  Fit fit;
  Kind kind;
  uint32_t id;
};

api::Match match_of(const Topology& topology, DeviceId id, bool exact) {
  const Device& device = topology.device(id);
  std::string detail = count_of(device.ports.size(), device.is_host ? "NIC" : "port");
  if (device.is_stand_in()) detail = "stands in for switches that do not show";
  if (!device.location.rack.empty()) detail += ", rack " + device.location.rack;
  return make_match(device.is_host ? "host" : "switch", device.name, detail, exact);
}

api::Match match_of(const Topology& topology, PortId port, bool exact) {
  std::string detail = "to " + topology.port_name(far_end(port));
  if (!topology.label(port).empty()) detail += fmt::format(", cable {}", topology.label(port));
  return make_match("port", topology.port_name(port), detail, exact);
}

api::Match match_of(const analyzer::LiveJob& job, bool exact) {
  std::string detail = count_of(job.hosts.size(), "host");
  for (const std::string& it : {job.declared.name(), job.declared.user()}) {
    if (!it.empty()) detail += ", " + it;
  }
  return make_match("job", job.id(), detail, exact);
}

// A link or a cable goes by its first port.
std::string_view first_end(std::string_view name) {
  return trim(name.substr(0, std::min(name.find("<->"), name.find("->"))));
}

class Searcher {
 public:
  Searcher(const analyzer::Evidence& evidence, const Atlas& atlas, std::string_view query)
      : evidence_(evidence),
        topology_(evidence.topology()),
        atlas_(atlas),
        query_(query),
        folded_(fold_case(query)) {}

  void add(Fit fit, api::Match match) {
    const auto is_same = [&](const api::Match& it) {
      return it.type() == match.type() && it.name() == match.name();
    };
    if (match.exact() && std::ranges::any_of(made_, is_same)) return;
    hits_.push_back({fit, Hit::Kind::kMade, static_cast<uint32_t>(made_.size())});
    made_.push_back(std::move(match));
  }

  void find_incidents(std::span<const api::Incident> incidents) {
    for (const api::Incident& it : incidents) {
      if (!it.id().starts_with(folded_) && !it.id().starts_with("inc-" + folded_)) continue;
      const bool exact = it.id().ends_with(folded_);
      add(exact ? Fit::kExact : Fit::kPart, make_match("incident", it.id(), it.summary(), exact));
    }
  }

  void find_jobs() {
    const std::string asked = evidence_.jobs().id_of(std::string(query_));
    for (const auto& [id, job] : evidence_.jobs().jobs()) {
      const Fit by_words = std::min(fit_of(fold_case(job.declared.name()), folded_),
                                    fit_of(fold_case(job.declared.user()), folded_));
      const Fit fit =
          id == asked ? Fit::kExact
                      : std::min(fit_of(fold_case(id), folded_), std::max(by_words, Fit::kStart));
      if (fit != Fit::kNone) add(fit, match_of(job, fit == Fit::kExact));
    }
  }

  void find_devices() {
    const auto named = topology_.match_device(query_);
    for (uint32_t id = 0; id < topology_.devices().size(); ++id) {
      const std::string& rack = topology_.devices()[id].location.rack;
      Fit fit =
          DeviceId{id} == named ? Fit::kExact : fit_of(atlas_.folded_name(DeviceId{id}), folded_);
      if (rack.size() == folded_.size() && fold_case(rack) == folded_)
        fit = std::min(fit, Fit::kStart);
      if (fit != Fit::kNone) hits_.push_back({fit, Hit::Kind::kDevice, id});
    }
  }

  void find_ports() {
    const auto add_port = [&](Fit fit, PortId port) {
      if (fit != Fit::kNone) hits_.push_back({fit, Hit::Kind::kPort, number(port)});
    };
    if (const auto address = IpAddress::parse(std::string(query_))) {
      if (const auto port = topology_.find_address(*address)) add_port(Fit::kExact, *port);
    }
    for (const auto& [label, port] : atlas_.labels()) add_port(fit_of(label, folded_), port);
    const auto [device, name] = device_and_port();
    if (!device) return;
    const auto named = topology_.match_port(*device, name);
    const std::string folded = fold_case(name);
    for (const PortId port : topology_.device(*device).ports) {
      add_port(port == named ? Fit::kExact : fit_of(fold_case(topology_.port(port).name), folded),
               port);
    }
  }

  void find_host_list() {
    if (query_.find_first_of("[, ") == std::string_view::npos || topology_.match_device(query_))
      return;
    const auto names = expand_host_list(query_);
    if (!names) return;
    const auto known = static_cast<size_t>(std::ranges::count_if(
        *names, [&](const std::string& it) { return topology_.find_host(it).has_value(); }));
    if (known == 0) return;
    std::string detail = count_of(known, "host");
    if (known < names->size())
      detail += fmt::format(", and {} not in the topology", format_count(names->size() - known));
    add(Fit::kExact, make_match("hosts", query_, detail, true));
  }

  api::Matches finish(Window window) {
    api::Matches matches;
    matches.set_total(static_cast<uint32_t>(hits_.size()));
    std::ranges::stable_sort(hits_, {}, &Hit::fit);
    for (const Hit& it : window.cut(hits_, matches)) {
      const bool exact = it.fit == Fit::kExact;
      api::Match& match = *matches.add_matches();
      if (it.kind == Hit::Kind::kMade) match = made_[it.id];
      if (it.kind == Hit::Kind::kDevice) match = match_of(topology_, DeviceId{it.id}, exact);
      if (it.kind == Hit::Kind::kPort) match = match_of(topology_, PortId{it.id}, exact);
    }
    if (hits_.empty()) add_nearest(matches);
    return matches;
  }

 private:
  std::pair<std::optional<DeviceId>, std::string_view> device_and_port() const {
    const std::string_view end = first_end(query_);
    const size_t colon = end.find(':');
    if (colon == std::string_view::npos) return {};
    return {topology_.match_device(end.substr(0, colon)), end.substr(colon + 1)};
  }

  void add_nearest(api::Matches& matches) const {
    std::vector<std::string_view> known;
    if (const auto [device, name] = device_and_port(); device) {
      for (const PortId port : topology_.device(*device).ports)
        known.emplace_back(topology_.port(port).name);
      for (const std::string& it : nearest_names(name, known)) {
        if (const auto port = topology_.find_port(*device, it))
          *matches.add_nearest() = match_of(topology_, *port, false);
      }
      if (matches.nearest().empty()) *matches.add_nearest() = match_of(topology_, *device, false);
      return;
    }
    for (const std::string& it :
         nearest_devices(topology_, atlas_, query_.substr(0, query_.find(':')))) {
      if (const auto device = topology_.find_device(it))
        *matches.add_nearest() = match_of(topology_, *device, false);
    }
    const auto& jobs = evidence_.jobs().jobs();
    for (const auto& [id, job] : jobs) known.emplace_back(id);
    for (const std::string& it : nearest_names(query_, known))
      *matches.add_nearest() = match_of(jobs.at(it), false);
  }

  const analyzer::Evidence& evidence_;
  const Topology& topology_;
  const Atlas& atlas_;
  std::string_view query_;
  std::string folded_;
  std::vector<Hit> hits_;
  std::vector<api::Match> made_;
};

}  // namespace

api::Match make_match(const char* type, std::string_view name, std::string_view detail,
                      bool exact) {
  api::Match match;
  match.set_type(type);
  match.set_name(printable(name));
  match.set_detail(printable(detail));
  match.set_exact(exact);
  return match;
}

std::vector<std::string> nearest_devices(const Topology& topology, const Atlas& atlas,
                                         std::string_view name) {
  // Edit distances are dear, so only the names that share most pairs of letters with it get one.
  constexpr size_t kMostCompared = 500;
  const auto pair_at = [](const std::string& text, size_t at) {
    return static_cast<uint8_t>(text[at - 1]) * 256U + static_cast<uint8_t>(text[at]);
  };
  const std::string folded = fold_case(name);
  std::bitset<65'536> pairs;
  for (size_t at = 1; at < folded.size(); ++at) pairs.set(pair_at(folded, at));
  std::vector<std::pair<int, uint32_t>> ranked;
  for (uint32_t id = 0; id < topology.devices().size(); ++id) {
    const std::string& other = atlas.folded_name(DeviceId{id});
    int unlike = 0;
    for (size_t at = 1; at < other.size(); ++at) unlike += pairs[pair_at(other, at)] ? -2 : 1;
    ranked.emplace_back(unlike, id);
  }
  const auto end = ranked.begin() + std::min<ptrdiff_t>(std::ssize(ranked), kMostCompared);
  std::nth_element(ranked.begin(), end, ranked.end());
  std::vector<std::string_view> known;
  for (auto it = ranked.begin(); it != end; ++it)
    known.emplace_back(topology.devices()[it->second].name);
  return nearest_names(name, known);
}

api::Matches search(const analyzer::Evidence& evidence, const Atlas& atlas,
                    std::span<const api::Incident> incidents, std::vector<api::Match> known,
                    std::string_view query, Window window) {
  Searcher searcher(evidence, atlas, query);
  searcher.find_incidents(incidents);
  searcher.find_jobs();
  for (api::Match& it : known) searcher.add(Fit::kExact, std::move(it));
  searcher.find_host_list();
  searcher.find_devices();
  searcher.find_ports();
  return searcher.finish(window);
}

}  // namespace fabricscope::page
