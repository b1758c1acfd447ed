// The commands that find incidents, and put remarks on them.
#include <fmt/format.h>

#include "analyzer/cli/ask.h"
#include "analyzer/cli/render.h"
#include "analyzer/cli/render_triage.h"
#include "common/base/text.h"
#include "common/daemon/settings.h"
#include "common/formats/host_list.h"

namespace fabricscope::cli {
namespace {

// What a request's header has room for.
constexpr size_t kLongestSubject = 6000;

int post_remark(const Arguments& arguments, const char* verb, const char* done) {
  api::IncidentOrder order;
  order.set_by(operator_name(arguments));
  order.set_note(printable(fmt::format("{}", fmt::join(arguments.incidents.words, " "))));
  api::Incident reply;
  const std::string target =
      fmt::format("/v1/incidents/{}/{}", http::percent_encode(arguments.id), verb);
  if (const int status = analyzer_of(arguments).post(target, order, reply, {})) return status;
  return print_answer(arguments.json
                          ? http::to_json(reply)
                          : wrap(fmt::format("{} {}: {}", done, reply.id(), reply.summary()), ""));
}

}  // namespace

int run_incidents(const Arguments& arguments) {
  const auto& filters = arguments.incidents.filters;
  std::string which = filters.contains("state") ? filters.at("state") : "open";
  if (filters.size() > filters.count("state") + filters.count("limit")) which = "such";
  api::Incidents reply;
  return ask(arguments, "/v1/incidents" + query_of(filters), reply,
             [&] { return render_incidents(reply, which, wall_time()); });
}

int run_explain(const Arguments& arguments) {
  api::Incident reply;
  return ask(arguments, "/v1/incidents/" + http::percent_encode(arguments.id), reply,
             [&] { return render_explanation(reply, wall_time()); });
}

int run_ack(const Arguments& arguments) {
  return arguments.incidents.withdraw ? post_remark(arguments, "unack", "Not acknowledged:")
                                      : post_remark(arguments, "ack", "Acknowledged");
}

int run_note(const Arguments& arguments) { return post_remark(arguments, "notes", "Noted on"); }

int run_triage(const Arguments& arguments) {
  std::map<std::string, std::string> parameters = arguments.incidents.filters;
  std::string& subject = parameters["subject"] = fmt::format("{}", fmt::join(arguments.hosts, " "));
  if (const auto hosts = expand_host_list(subject);
      hosts && http::percent_encode(subject).size() > kLongestSubject)
    subject = compress_host_list(*hosts);
  if (http::percent_encode(subject).size() > kLongestSubject)
    return complain(kExitBadInput, "the list of hosts is too long; give ranges, or a job's id");
  api::Triage reply;
  return ask(arguments, "/v1/triage" + query_of(parameters), reply,
             [&] { return render_triage(reply, wall_time()); });
}

}  // namespace fabricscope::cli
