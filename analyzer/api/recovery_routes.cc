#include "analyzer/api/recovery_routes.h"

#include "analyzer/recovery/silences.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

using recovery::Recovery;

template <class T>
using OrRefusal = tl::expected<T, http::Response>;

constexpr std::string_view kActionPath = "/v1/actions/";
constexpr std::string_view kSilencePath = "/v1/silences/";
constexpr std::string_view kRecoveryPath = "/v1/recovery/";
constexpr size_t kMostListed = 10'000;

auto refuse_with(unsigned status, std::string_view cause) {
  return tl::unexpected(http::refusal(status, cause));
}

bool is_over(const api::Action& action) { return action.has_ended_at(); }
bool is_over(const api::Silence& silence) {
  return silence.state() == recovery::silence_state::kEnded;
}

// Returns whether some were left out.
template <class Shown, class Find>
OrRefusal<bool> list_entries(const http::Request& request, Find find,
                             google::protobuf::RepeatedPtrField<Shown>& listed) {
  const std::string state = request.parameter("state", "all");
  if (state != "open" && state != "all")
    return refuse_with(400, fmt::format("state must be open or all, not '{}'", state));
  const size_t limit = parse_number<size_t>(request.parameter("limit", "200")).value_or(0);
  if (limit == 0 || limit > kMostListed)
    return refuse_with(400, fmt::format("limit must be from 1 to {}", kMostListed));
  Result<std::vector<Shown>> found = find(state == "all" ? limit + 1 : 0);
  if (!found) return refuse_with(500, found.error().message);
  const auto over = std::stable_partition(found->begin(), found->end(),
                                          [](const Shown& it) { return !is_over(it); });
  const auto count = state == "all" ? std::ssize(*found) : over - found->begin();
  listed.Add(found->begin(), found->begin() + std::min(count, static_cast<ptrdiff_t>(limit)));
  return count > listed.size();
}

// The start of an id will do, with its prefix or without.
template <class Shown, class Find>
OrRefusal<Shown> find_entry(const std::string& asked, const char* noun, const char* prefix,
                            Find find) {
  constexpr size_t kAlikeShown = 5;
  const std::string start = asked.starts_with(prefix) ? asked : prefix + asked;
  Result<std::vector<Shown>> found = find(start, kAlikeShown);
  if (!found) return refuse_with(500, found.error().message);
  if (found->empty() || start == prefix)
    return refuse_with(404, fmt::format("there is no {} '{}'", noun, asked));
  if (found->size() == 1) return std::move(found->front());
  std::vector<std::string> ids;
  for (const Shown& it : *found) ids.push_back(it.id());
  return refuse_with(409, fmt::format("'{}' is the start of {}", asked, list_of(ids)));
}

OrRefusal<api::Action> find_action(Recovery& recovery, const std::string& asked) {
  return find_entry<api::Action>(asked, "action", "act-", [&](const auto& start, size_t limit) {
    return recovery.journal().find_actions(start, limit);
  });
}

OrRefusal<api::Silence> find_silence(Recovery& recovery, const std::string& asked) {
  return find_entry<api::Silence>(asked, "silence", "sil-", [&](const auto& start, size_t limit) {
    return recovery.journal().find_silences(start, limit);
  });
}

std::string& note_of(api::Order& order) { return *order.mutable_note(); }
std::string& note_of(api::SilenceRequest& request) { return *request.mutable_reason(); }

// An analyzer that stands by can only wind up what it began itself.
template <class Body>
OrRefusal<Body> read_body(const RecoveryService& service, const http::Request& request) {
  if (service.is_stopping()) return refuse_with(503, "the analyzer is stopping");
  if (const auto why = service.duty().stands_by();
      why && !request.path.ends_with("/undo") && !request.path.ends_with("/end"))
    return refuse_with(409, *why + " Give the order there.");
  Body body;
  auto refusal = http::decode_order(request, body);
  if (!refusal) refusal = http::tidy_order(request, *body.mutable_by(), note_of(body));
  if (refusal) return tl::unexpected(*refusal);
  return body;
}

template <class Message>
http::Response answer(const http::Request& request, const OrRefusal<Message>& message) {
  return message ? http::reply(request, *message) : message.error();
}

template <class Message>
http::Response answer_order(RecoveryService& service, const http::Request& request,
                            const OrRefusal<Message>& message) {
  service.start_calls();
  const std::string& problem = service.recovery().journal().problem();
  if (problem.empty()) return answer(request, message);
  return http::refusal(500, fmt::format("it is in force, but a restart would lose it, and no hook "
                                        "runs, until the journal can be written: {}",
                                        problem));
}

// "ID/VERB" after the route's own path.
std::pair<std::string, std::string> id_and_verb(const http::Request& request,
                                                std::string_view route) {
  const std::string rest = request.path.substr(route.size());
  const size_t slash = rest.rfind('/');
  if (slash == std::string::npos) return {rest, ""};
  return {rest.substr(0, slash), rest.substr(slash + 1)};
}

http::Response list_actions(Recovery& recovery, const http::Request& request) {
  api::Actions actions;
  const auto truncated = list_entries(
      request, [&](size_t limit) { return recovery.journal().find_actions("", limit); },
      *actions.mutable_actions());
  if (!truncated) return truncated.error();
  actions.set_truncated(*truncated);
  for (api::Action& it : *actions.mutable_actions()) {
    it.mutable_incident()->clear_evidence();
    it.mutable_incident()->clear_ruled_out();
    it.mutable_incident()->clear_timeline();
  }
  for (std::string& text : recovery.warnings()) actions.add_warnings(std::move(text));
  if (recovery.policy().hooks.empty())
    actions.add_warnings("The analyzer's config has no hook under `recovery`, so nothing is done.");
  return http::reply(request, actions);
}

http::Response order_action(RecoveryService& service, const http::Request& request) {
  static const std::map<std::string, decltype(&Recovery::approve)> kOrders = {
      {"approve", &Recovery::approve},
      {"undo", &Recovery::undo},
      {"repaired", &Recovery::mark_repaired}};
  const auto [asked, verb] = id_and_verb(request, kActionPath);
  if (!kOrders.contains(verb))
    return http::refusal(404, "an action takes ID/approve, ID/undo or ID/repaired");
  const auto order = read_body<api::Order>(service, request);
  if (!order) return order.error();
  Recovery& recovery = service.recovery();
  const auto action = find_action(recovery, asked);
  if (!action) return action.error();
  const Result<> done = (recovery.*kOrders.at(verb))(service.moment(), action->id(), *order);
  if (!done) return http::refusal(409, done.error().message);
  return answer_order(service, request, find_action(recovery, action->id()));
}

http::Response order_recovery(RecoveryService& service, const http::Request& request) {
  const std::string verb = request.path.substr(kRecoveryPath.size());
  const auto order = read_body<api::Order>(service, request);
  if (!order) return order.error();
  Recovery& recovery = service.recovery();
  const recovery::Moment moment = service.moment();
  if (verb == "pause") {
    recovery.pause(moment.now, *order);
  } else if (verb == "resume") {
    recovery.resume(*order);
  } else if (verb == "reset") {
    recovery.reset_breaker(moment, *order);
  } else {
    return http::refusal(404, "recovery takes pause, resume or reset");
  }
  return answer_order<api::RecoveryStatus>(service, request, recovery.status(moment));
}

http::Response list_silences(Recovery& recovery, const http::Request& request) {
  api::Silences silences;
  const auto truncated = list_entries(
      request, [&](size_t limit) { return recovery.journal().find_silences("", limit); },
      *silences.mutable_silences());
  if (!truncated) return truncated.error();
  silences.set_truncated(*truncated);
  return http::reply(request, silences);
}

http::Response add_silence(RecoveryService& service, const http::Request& request) {
  const auto asked = read_body<api::SilenceRequest>(service, request);
  if (!asked) return asked.error();
  Recovery& recovery = service.recovery();
  const recovery::Moment moment = service.moment();
  if (!recovery.has_topology())
    return http::refusal(503, moment.stale.value_or("there is no topology yet"));
  const auto id = recovery.silence(moment, *asked);
  if (!id) return http::refusal(400, id.error().message);
  return answer_order(service, request, find_silence(recovery, *id));
}

http::Response end_silence(RecoveryService& service, const http::Request& request) {
  const auto [asked, verb] = id_and_verb(request, kSilencePath);
  if (verb != "end") return http::refusal(404, "a silence takes ID/end");
  const auto order = read_body<api::Order>(service, request);
  if (!order) return order.error();
  Recovery& recovery = service.recovery();
  const auto silence = find_silence(recovery, asked);
  if (!silence) return silence.error();
  const Result<> ended = recovery.end_silence(service.moment(), silence->id(), *order);
  if (!ended) return http::refusal(409, ended.error().message);
  return answer_order(service, request, find_silence(recovery, silence->id()));
}

}  // namespace

void add_recovery_routes(http::Server& server, RecoveryService& service) {
  using Request = const http::Request&;
  Recovery& recovery = service.recovery();
  server.route("GET", "/v1/actions", [&](Request it) { return list_actions(recovery, it); });
  server.route("GET", std::string(kActionPath), [&](Request it) {
    return answer(it, find_action(recovery, it.path.substr(kActionPath.size())));
  });
  server.route("POST", std::string(kActionPath),
               [&](Request it) { return order_action(service, it); });
  server.route("GET", "/v1/recovery",
               [&](Request it) { return http::reply(it, recovery.status(service.moment())); });
  server.route("POST", std::string(kRecoveryPath),
               [&](Request it) { return order_recovery(service, it); });
  server.route("GET", "/v1/silences", [&](Request it) { return list_silences(recovery, it); });
  server.route("POST", "/v1/silences", [&](Request it) { return add_silence(service, it); });
  server.route("GET", std::string(kSilencePath), [&](Request it) {
    return answer(it, find_silence(recovery, it.path.substr(kSilencePath.size())));
  });
  server.route("POST", std::string(kSilencePath),
               [&](Request it) { return end_silence(service, it); });
}

}  // namespace fabricscope::analyzer
