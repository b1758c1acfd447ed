#include "tests/recovery/operated.h"

#include "analyzer/recovery/targets.h"

namespace fabricscope::recovery {

sim::Options small_fabric(uint64_t seed) {
  return {
      .fabric = {.shape = sim::Shape::kRailOptimized, .nics = 32, .nics_per_host = 4, .radix = 8},
      .seed = seed,
      .noise = {.stalls = 0, .restarts = 0, .deaths = 0}};
}

std::string one_hook(const std::string& more, const std::string& beside) {
  return fmt::format(
      "{{mode: live, hooks: [{{name: out, kinds: [packet_loss, black_hole, link_flap, corruption], "
      "command: [out], undo_command: [back], {}}}], {}}}",
      more, beside);
}

Result<Policy> policy_from(const std::string& yaml, const std::filesystem::path& folder) {
  Policy policy;
  FABRICSCOPE_TRY(read_yaml(yaml, "policy",
                            [&](const YamlValue& root) { policy = read_policy(root, folder); }));
  return policy;
}

api::Order order_by(const std::string& name) {
  api::Order order;
  order.set_by(name);
  return order;
}

Operated::Operated(const std::string& policy, const sim::Options& options, Topology topology)
    : sim(std::move(topology), options) {
  sim.warm_up();
  restart(policy);
  run_for(options.counters ? 150s : 40s);
}

void Operated::restart(const std::string& policy) {
  if (!policy.empty()) policy_ = policy;
  recovery_.reset();
  running_.clear();
  ++restarts_;
  recovery_.emplace(must(policy_from(policy_)), must(Journal::open(scratch.path() / "recovery.db")),
                    sim.engine(), sim.now());
}

void Operated::take_effect(const api::HookRequest& request) {
  const std::string& id = request.action_id();
  const Topology& topology = sim.topology();
  if (recovery_->policy().find(request.hook())->effect != effect::kDisable) return;
  const auto is_a_hosts = [&](const Place& cable) {
    return host_at(topology, Component::cable(LinkId{cable.id})).has_value();
  };
  if (!is_apply(request)) {
    for (const Place& cable : out[id]) {
      if (!is_a_hosts(cable)) sim.undrain(cable);
    }
    for (auto [it, end] = ports_down_.equal_range(id); it != end; ++it) sim.heal(it->second);
    out.erase(id);
  } else if (!out.contains(id)) {
    for (const api::Target::Cable& it : request.target().cables()) {
      const Place cable =
          out[id].emplace_back(sim.cable(it.ends(0).device() + ":" + it.ends(0).port()));
      if (is_a_hosts(cable)) {
        ports_down_.emplace(id, sim.inject({.kind = sim::FaultKind::kDown, .at = cable}));
      } else {
        sim.drain(cable);
      }
    }
  }
}

void Operated::run_second() {
  const auto survives = [&](const char* step) {
    const uint64_t restarts = restarts_;
    if (before) before(step);
    return restarts == restarts_;
  };
  sim.run_for(1s);
  while (!running_.empty() && survives("effect")) {
    const api::HookRequest request = running_.front();
    running_.pop_front();
    const auto outcome = outcome_of ? outcome_of(request) : std::nullopt;
    if (!outcome) take_effect(request);
    if (!survives("outcome")) break;
    recovery_->on_outcome(sim.now(), request.action_id(),
                          outcome.value_or(HookOutcome{HookOutcome::kDone}));
    survives("next");
  }
  const SmoothClock clock;
  const Time began = clock.now();
  recovery_->step(moment());
  longest_step = std::max(longest_step, clock.now() - began);
  for (const HookCall& call : recovery_->take_calls()) {
    if (!survives("call")) break;
    if (on_call) on_call(call.request);
    calls.push_back({sim.now(), call.request});
    running_.push_back(call.request);
  }
}

Duration Operated::run_until(const std::function<bool()>& done, Duration limit) {
  const Time start = sim.now();
  while (sim.now() - start < limit && !done()) run_second();
  return sim.now() - start;
}

void Operated::run_for(Duration duration) {
  run_until([] { return false; }, duration);
}

Duration Operated::run_until_state(const std::string& state, Duration limit) {
  return run_until([&] { return std::ranges::count(states(), state) > 0; }, limit);
}

Duration Operated::run_until_calls(size_t count, Duration limit) {
  return run_until([&] { return calls.size() >= count; }, limit);
}

std::string Operated::silence(const std::vector<std::string>& components, Duration length) {
  api::SilenceRequest request;
  request.mutable_components()->Assign(components.begin(), components.end());
  request.set_seconds(static_cast<uint32_t>(length / 1s));
  request.set_by("root");
  return must(recovery_->silence(moment(), request));
}

std::vector<api::Action> Operated::actions() {
  std::vector<api::Action> found = must(recovery_->journal().find_actions("", 1000));
  std::ranges::reverse(found);
  return found;
}

api::Action Operated::action() {
  const std::vector<api::Action> found = actions();
  if (found.size() != 1) throw std::runtime_error("there is not one action alone\n" + told());
  return found[0];
}

std::vector<std::string> Operated::states() {
  std::vector<std::string> states;
  for (const api::Action& it : actions())
    states.push_back(it.state() + (it.has_guard() ? ": " + it.guard() : ""));
  return states;
}

std::vector<std::string> Operated::call_reasons() const {
  std::vector<std::string> reasons;
  reasons.reserve(calls.size());
  for (const Call& it : calls) reasons.push_back(it.request.action() + " " + it.request.reason());
  return reasons;
}

api::Silence Operated::silence_named(const std::string& id) {
  return must(recovery_->journal().find_silences(id, 1)).at(0);
}

std::vector<api::Incident> Operated::incidents() {
  std::vector<api::Incident> open = sim.open();
  recovery_->annotate(sim.now(), open);
  return open;
}

std::string Operated::told() {
  const auto second = [](const google::protobuf::Timestamp& time) {
    return (from_timestamp(time) - sim::kBeginning) / 1s;
  };
  std::string text = fmt::format("at {} s\n", sim.elapsed() / 1s);
  for (const api::Incident& incident : sim.all()) {
    for (const api::Event& it : incident.timeline())
      text += fmt::format("{:5} {} {}\n", second(it.at()), incident.id(), it.text());
  }
  for (const api::Action& action : actions()) {
    text += fmt::format("{} on {} is {}: {}\n", action.id(), action.target().name(), action.state(),
                        action.reason());
    for (const api::Action::Step& it : action.timeline())
      text += fmt::format("{:5} {}: {}\n", second(it.at()), it.by(), it.text());
  }
  return text;
}

}  // namespace fabricscope::recovery
