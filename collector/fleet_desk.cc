#include "collector/fleet_desk.h"

#include <spdlog/spdlog.h>

#include "collector/fleet/duty.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"
#include "common/base/trusted_time.h"
#include "common/formats/host_list.h"

namespace fabricscope::collector {
namespace {

using EnrolmentState = FleetBook::Enrolment::State;

constexpr std::string_view kProbesPath = "/v1/probes/";
constexpr std::string_view kAgentsPath = "/v1/agents/";
// A longer gap between ticks means that the collector was down or frozen.
constexpr Duration kLongestGap = 5s;

bool has_key(const FleetBook::Enrolment& enrolment, const std::string& key) {
  return enrolment.state == EnrolmentState::kEnrolled &&
         (key == enrolment.key || key == enrolment.earlier_key);
}

http::Response refuse_revoked(const std::string& name) {
  return http::refusal(
      403,
      fmt::format("{0} is revoked; `fabricscope agents forget {0}` lets it enrol again", name));
}

std::optional<http::Response> read_order(const http::Request& request, api::FleetOrder& order) {
  auto refusal = http::decode_order(request, order);
  return refusal ? refusal
                 : http::tidy_order(request, *order.mutable_by(), *order.mutable_reason());
}

}  // namespace

void FleetDesk::add_routes(http::Server& server) {
  using Request = const http::Request&;
  server.route(
      "POST", "/v1/enrol", [this](Request it) { return enrol(it); }, http::Access::kNewcomer);
  server.route(
      "GET", "/v1/hello", [this](Request it) { return hello(it); }, http::Access::kNewcomer);
  server.route("GET", "/v1/agents", [this](Request it) { return http::reply(it, list_agents()); });
  server.route("POST", std::string(kAgentsPath), [this](Request it) { return order_agents(it); });
  server.route("GET", "/v1/probes",
               [this](Request it) { return http::reply(it, describe_probing()); });
  server.route("POST", std::string(kProbesPath), [this](Request it) { return order_probes(it); });
  server.route("POST", "/v1/duty", [this](Request it) { return ask_for_duty(it); });
}

Result<> FleetDesk::put_in_force(const stored::ProbeControl& control) {
  FABRICSCOPE_TRY(book_.keep(control));
  ties_.collector->set_control(ties_.clock.now(), control);
  return {};
}

void FleetDesk::tick() {
  const Time now = ties_.clock.now();
  if (ticked_at_ == Time()) ties_.collector->set_control(now, book_.control());
  // A key's next stage waits until every agent has been offered this one.
  if (now - std::exchange(ticked_at_, now) > kLongestGap || !ties_.collector->has_told_keys())
    listening_since_ = now;
  stored::ProbeControl control = book_.control();
  bool changed = advance_control(now, listening_since_, control);
  const Duration life = ties_.options.probe_key_life;
  if (life > Duration() && !control.has_coming() &&
      now - from_micros(control.key_since_us()) >= life)
    changed |= begin_key_rotation(now, control).has_value();
  if (!changed) return;
  if (const auto kept = put_in_force(control)) {
    book_retry_.succeeded();
  } else {
    book_retry_.failed(kept.error().message);
  }
}

std::optional<http::Response> check_enrolment(const FleetBook& book, const Topology& topology,
                                              const http::Caller& caller,
                                              const std::string& agent) {
  if (caller.name != agent) {
    return http::refusal(
        403, fmt::format("the certificate is {}'s, and cannot speak for {}", caller.name, agent));
  }
  const FleetBook::Enrolment* known = book.find(topology, agent);
  if (known != nullptr && known->state == EnrolmentState::kRevoked) return refuse_revoked(agent);
  if (known != nullptr && !has_key(*known, caller.key))
    return http::refusal(401, fmt::format("{} is no longer enrolled with this certificate", agent));
  for (const FleetBook::Enrolment* it : book.find_all(topology, agent)) {
    if (known != nullptr && it->state == EnrolmentState::kEnrolled && it->since < known->since) {
      return http::refusal(403, fmt::format("{} enrolled first as this host; if that is wrong, run "
                                            "`fabricscope agents revoke {}`",
                                            it->name, it->name));
    }
  }
  return std::nullopt;
}

std::optional<http::Response> FleetDesk::check_agent(const http::Caller& caller,
                                                     const std::string& agent) {
  if (!ties_.credentials.gate.tls) return std::nullopt;
  if (auto refusal = check_enrolment(book_, topology(), caller, agent)) return refusal;
  const Enrolment* known = book_.find(topology(), agent);
  if (known != nullptr && (caller.key != known->key || known->earlier_key.empty()))
    return std::nullopt;
  // A certificate of the authority's is good by itself where the book has been lost.
  const Enrolment settled{.name = agent,
                          .key = caller.key,
                          .since = known == nullptr ? ties_.clock.now() : known->since,
                          .until = caller.until};
  if (const auto kept = book_.keep(topology(), {settled}); !kept)
    return http::refusal(503, kept.error().message);
  return std::nullopt;
}

bool FleetDesk::may_poll(const std::string& agent) const {
  return !ties_.credentials.gate.tls || ties_.options.pollers.contains(agent);
}

std::optional<http::Response> FleetDesk::check_poller(
    const wire::Registration& registration) const {
  if (registration.switches().empty() || may_poll(registration.agent())) return std::nullopt;
  return http::refusal(
      403,
      fmt::format("{} may not speak for switches; add it to `pollers` in the collector's config",
                  registration.agent()));
}

void FleetDesk::keep_to_itself(wire::ReportBatch& batch) const {
  if (!may_poll(batch.reports(0).agent())) drop_news_of_others(batch);
}

void drop_news_of_others(wire::ReportBatch& batch) {
  for (wire::Report& report : *batch.mutable_reports()) {
    const auto is_of_another = [&](const wire::CounterReport& it) {
      return !it.switch_name().empty() ||
             std::any_of(it.surveys().begin(), it.surveys().end(), [&](const wire::Survey& survey) {
               return survey.device() != report.agent();
             });
    };
    auto& counters = *report.mutable_counters();
    counters.erase(std::remove_if(counters.begin(), counters.end(), is_of_another), counters.end());
  }
}

// Whether a newcomer may have the name.
bool FleetDesk::is_free(const Enrolment* known) const {
  if (known == nullptr || known->state == EnrolmentState::kForgotten) return true;
  const std::optional<Duration>& after = ties_.options.free_names_after;
  if (!after || known->state == EnrolmentState::kRevoked) return false;
  const auto& agents = ties_.collector->registry().agents();
  const auto agent = agents.find(topology().host_name(known->name));
  const Time heard =
      agent == agents.end() ? Time() : from_micros(agent->second.brief.last_heard_us());
  return ties_.clock.now() - std::max({heard, known->since, listening_since_}) >= *after;
}

http::Response FleetDesk::enrol(const http::Request& request) {
  const std::optional<security::Identity>& authority = ties_.credentials.authority;
  if (!authority) return http::refusal(409, "this collector has no credentials_dir to enrol with");
  wire::EnrolRequest asked;
  if (const auto read = http::decode(request.content_type, request.body, asked); !read)
    return http::refusal(400, read.error().message);
  const std::string& name = asked.agent();
  if (const auto problem = device_name_problem(name))
    return http::refusal(400, "the agent's name " + *problem);
  const auto key = security::Key::of_request(asked.signing_request());
  if (!key) return http::refusal(400, "the signing request is malformed: " + key.error().message);

  const bool renews = !request.caller.key.empty();
  if (auto refusal = renews ? check_agent(request.caller, name) : std::nullopt) return *refusal;
  const Enrolment* known = book_.find(topology(), name);
  if (known != nullptr && known->state == EnrolmentState::kRevoked) return refuse_revoked(name);
  const bool is_known = known != nullptr && (renews || has_key(*known, key->fingerprint()));
  if (!is_known && !is_free(known)) {
    return http::refusal(409, fmt::format("another key has enrolled as {0}; if that host has been "
                                          "installed afresh, run `fabricscope agents forget {0}`",
                                          name));
  }
  const auto certificate = security::issue(*authority, *key, security::Purpose::kAgent, {name},
                                           trusted_time(), ties_.options.certificate_life);
  if (!certificate) return http::refusal(500, certificate.error().message);
  const Enrolment enrolment{.name = name,
                            .key = key->fingerprint(),
                            .earlier_key = request.caller.key,
                            .since = is_known ? known->since : ties_.clock.now(),
                            .until = certificate->not_after()};
  if (const auto kept = book_.keep(topology(), {enrolment}); !kept)
    return http::refusal(503, kept.error().message);
  ++issued_;
  spdlog::log(renews ? spdlog::level::debug : spdlog::level::info,
              "agent {} has a certificate until {}", name, format_time(enrolment.until));
  wire::EnrolReply reply;
  reply.set_certificate(certificate->pem());
  return http::reply(request, reply);
}

http::Response FleetDesk::hello(const http::Request& request) {
  const std::string name = request.parameter("agent");
  if (const auto problem = device_name_problem(name))
    return http::refusal(400, "the agent's name " + *problem);
  const bool is_enrolled = !request.caller.key.empty();
  if (auto refusal = is_enrolled ? check_agent(request.caller, name) : std::nullopt)
    return *refusal;
  wire::Hello hello;
  hello.set_now_us(to_micros(wall_time()));
  hello.set_discovering(topology().discovered());
  hello.set_name_is_taken(ties_.credentials.gate.tls && !is_free(book_.find(topology(), name)));
  hello.set_paused(ties_.collector->control().is_paused(topology().host_name(name)));
  if (const auto host = topology().find_host(name)) {
    hello.set_in_topology(true);
    write_ports(topology(), *host, *hello.mutable_ports());
  }
  return http::reply(request, hello);
}

api::Enrolments FleetDesk::list_agents() const {
  api::Enrolments listed;
  for (const auto& [stem, it] : book_.enrolments()) {
    api::Enrolments::Agent& agent = *listed.add_agents();
    agent.set_name(it.name);
    if (it.state != EnrolmentState::kEnrolled) {
      agent.set_state(it.state == EnrolmentState::kRevoked ? "revoked" : "forgotten");
    } else {
      agent.set_state(it.until <= trusted_time() ? "expired" : "enrolled");
      agent.set_key(it.key);
      *agent.mutable_until() = to_timestamp(it.until);
    }
    *agent.mutable_since() = to_timestamp(it.since);
  }
  return listed;
}

api::Probing FleetDesk::describe_probing() const {
  const stored::ProbeControl& control = book_.control();
  api::Probing probing;
  *probing.mutable_pauses() = control.pauses();
  const char* unless_coming = control.has_going() ? "retiring" : "steady";
  probing.set_key_state(control.has_coming() ? "announcing" : unless_coming);
  *probing.mutable_key_since() = to_timestamp(from_micros(control.key_since_us()));
  const Time now = ties_.clock.now();
  for (const auto& [name, agent] : ties_.collector->registry().agents()) {
    const bool is_paused = agent.brief.registration().paused();
    if (agent.brief.stopped()) {
      // It will start with the plan that it has on disk.
      if (!is_paused && ties_.collector->control().is_paused(name)) probing.add_silent(name);
      continue;
    }
    probing.set_agents(probing.agents() + 1);
    if (is_paused) probing.set_agents_paused(probing.agents_paused() + 1);
    if (is_paused == ties_.collector->control().is_paused(name)) continue;
    *(Registry::is_live(agent, now) ? probing.add_waiting() : probing.add_silent()) = name;
  }
  return probing;
}

// As the order spells them. A host that has left it may still have enrolled, or been paused.
Result<std::vector<std::string>> FleetDesk::hosts_of(const api::FleetOrder& order) const {
  std::set<std::string> hosts;
  for (const std::string& text : order.hosts()) {
    const auto names = topology().find_device(text) || book_.find(topology(), text) != nullptr
                           ? std::vector<std::string>{text}
                           : expand_host_list(text);
    FABRICSCOPE_TRY(names);
    for (const std::string& it : *names) {
      const std::string name = topology().host_name(it);
      if (!ties_.collector->registry().agents().contains(name) &&
          book_.find(topology(), it) == nullptr && !ties_.collector->control().names(name))
        FABRICSCOPE_TRY(topology().host_named(it));
      hosts.insert(it);
    }
  }
  return std::vector(hosts.begin(), hosts.end());
}

http::Response FleetDesk::order_agents(const http::Request& request) {
  const std::string verb = request.path.substr(kAgentsPath.size());
  if (verb != "forget" && verb != "revoke")
    return http::refusal(404, "agents take forget or revoke");
  api::FleetOrder order;
  if (auto refusal = read_order(request, order)) return *refusal;
  if (!ties_.credentials.gate.tls)
    return http::refusal(409, "this collector has no credentials_dir, so its agents do not enrol");
  const auto hosts = hosts_of(order);
  if (!hosts || hosts->empty())
    return http::refusal(400, hosts ? "name the hosts" : hosts.error().message);
  std::set<std::string> names;
  for (const std::string& name : *hosts) {
    const auto alike = book_.find_all(topology(), name);
    if (alike.empty()) {
      names.insert(topology().host_name(name));
    } else if (std::ranges::count(alike, name, &Enrolment::name) > 0) {
      names.insert(name);
    } else {
      for (const Enrolment* it : alike) names.insert(it->name);
    }
  }
  const auto state = verb == "revoke" ? EnrolmentState::kRevoked : EnrolmentState::kForgotten;
  std::vector<Enrolment> ended;
  ended.reserve(names.size());
  for (const std::string& it : names)
    ended.push_back({.name = it, .state = state, .since = ties_.clock.now()});
  if (const auto kept = book_.keep(topology(), ended); !kept)
    return http::refusal(503, kept.error().message);
  spdlog::warn("{} has told the collector to {} {}", order.by(), verb, list_of(*hosts));
  return http::reply(request, list_agents());
}

http::Response FleetDesk::order_probes(const http::Request& request) {
  const std::string verb = request.path.substr(kProbesPath.size());
  if (verb != "pause" && verb != "resume" && verb != "rotate-key")
    return http::refusal(404, "probes take pause, resume or rotate-key");
  api::FleetOrder order;
  if (auto refusal = read_order(request, order)) return *refusal;
  auto hosts = hosts_of(order);
  if (!hosts) return http::refusal(400, hosts.error().message);
  for (std::string& it : *hosts) it = topology().host_name(it);
  stored::ProbeControl control = book_.control();
  Result<> done;
  if (verb == "pause") pause_probes(ties_.clock.now(), order, *hosts, control);
  if (verb == "resume") done = resume_probes(*hosts, control);
  if (verb == "rotate-key") done = begin_key_rotation(ties_.clock.now(), control);
  if (!done) return http::refusal(409, done.error().message);
  if (const auto kept = put_in_force(control); !kept)
    return http::refusal(503, kept.error().message);
  spdlog::info("{} has ordered `probes {}` for {}", order.by(), verb,
               hosts->empty() ? "all hosts" : list_of(*hosts));
  return http::reply(request, describe_probing());
}

http::Response FleetDesk::ask_for_duty(const http::Request& request) {
  wire::Candidate candidate;
  if (const auto read = http::decode(request.content_type, request.body, candidate); !read)
    return http::refusal(400, read.error().message);
  if (const auto problem = candidate_problem(candidate))
    return http::refusal(400, "the candidate is malformed: " + *problem);
  const Time now = ties_.clock.now();
  const Time listening_since = now - ticked_at_ > kLongestGap ? now : listening_since_;
  const wire::Duty duty =
      settle_duty(now, now - std::max(holder_heard_at_, listening_since), book_.duty(), candidate);
  if (duty.SerializeAsString() != book_.duty().SerializeAsString()) {
    const bool is_new = duty.since_us() != book_.duty().since_us();
    const auto kept = book_.keep(duty);
    // The holder goes on though a full disk keeps its news from being stored.
    if (!kept && is_new) return http::refusal(503, kept.error().message);
    if (is_new) spdlog::info("the analyzer {} acts from now on", duty.holder().name());
  }
  if (duty.holder().SerializeAsString() == candidate.SerializeAsString()) holder_heard_at_ = now;
  return http::reply(request, duty);
}

void FleetDesk::describe(Scrape& scrape) const {
  if (book_.duty().has_holder()) {
    scrape.gauge("collector_acting_analyzer", "Always 1; the label names the analyzer that acts.",
                 1, {{"analyzer", book_.duty().holder().name()}});
  }
  scrape.counter("collector_certificates_issued_total", "Enrolments and renewals of agents.",
                 issued_);
  scrape.gauge("collector_agents_paused", "Agents that have paused, and let go of their devices.",
               describe_probing().agents_paused());
  scrape.gauge("collector_probe_key_timestamp_seconds", "When the probe key came into use.",
               to_seconds(Duration(book_.control().key_since_us())));
}

}  // namespace fabricscope::collector
