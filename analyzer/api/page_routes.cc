#include "analyzer/api/page_routes.h"

#include "analyzer/api/incident_routes.h"
#include "analyzer/live_jobs/job_book.h"
#include "analyzer/page/device_view.h"
#include "analyzer/page/fabric_map.h"
#include "analyzer/page/ranking.h"
#include "analyzer/page/search.h"
#include "analyzer/page/web_files.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"
#include "common/base/trusted_time.h"
#include "common/formats/host_list.h"

namespace fabricscope::analyzer {
namespace {

constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

http::Response serve_file(const page::WebFile& file) {
  static const std::map<std::string_view, const char*> kTypes = {
      {"css", "text/css; charset=utf-8"},
      {"html", "text/html; charset=utf-8"},
      {"js", "text/javascript; charset=utf-8"},
      {"svg", "image/svg+xml"}};
  return {200,
          kTypes.at(file.name.substr(file.name.rfind('.') + 1)),
          std::string(file.bytes),
          {{"Content-Security-Policy", kPagePolicy},
           {"Cache-Control", "no-cache"},
           {"Referrer-Policy", "same-origin"}}};
}

class PageDesk {
 public:
  PageDesk(const Sources& sources, std::function<api::Status()> status)
      : sources_(sources), count_status_(std::move(status)) {}

  Task<http::Response> overview(const http::Request& request) {
    const auto window = read_window(request, 100, 1000);
    if (!window) co_return window.error();
    co_await wait_for_a_survey(sources_);
    std::vector<api::Incident> open = gravest_first();
    api::Overview overview;
    *overview.mutable_status() = status(open);
    *overview.mutable_now() = to_timestamp(trusted_time());
    if (evidence().now() != Time())
      *overview.mutable_evidence_at() = to_timestamp(evidence().now());
    overview.set_caller(printable(request.caller.name));
    const auto count = [&](const char* severity) {
      return static_cast<uint32_t>(std::ranges::count(open, severity, &api::Incident::severity));
    };
    overview.set_pages(count("page"));
    overview.set_tickets(count("ticket"));
    overview.set_infos(count("info"));
    for (api::Incident& it : std::span(open).first(std::min(open.size(), window->limit)))
      page::abridge(*overview.add_incidents() = std::move(it));
    overview.set_incidents_left_out(static_cast<uint32_t>(open.size()) - overview.incidents_size());
    co_return reply(sources_, request, std::move(overview));
  }

  http::Response map(const http::Request& request) {
    const auto window = read_window(request, 12, 200);
    if (!window) return window.error();
    if (auto refusal = refuse_before_a_topology(sources_)) return *refusal;
    const auto focus = read_focus(request);
    if (!focus) return focus.error();
    const auto open = focus->incident ? std::vector<api::Incident>() : gravest_first();
    return reply(sources_, request,
                 page::draw_map(evidence(), atlas(), *focus, open, window->limit));
  }

  http::Response device(const http::Request& request) {
    const auto window = read_window(request, 16, 512);
    if (!window) return window.error();
    const std::string name = request.parameter("name");
    if (name.empty()) return http::refusal(400, "a device needs its name");
    if (auto refusal = refuse_before_a_topology(sources_)) return *refusal;
    const auto id = evidence().topology().match_device(name);
    if (!id) return unknown_device("device", name).value();
    return reply(sources_, request, page::describe_device(evidence(), atlas(), *id, *window));
  }

  http::Response search(const http::Request& request) {
    constexpr size_t kLongestQuery = 2000;
    const auto window = read_window(request, 20, 200);
    if (!window) return window.error();
    const std::string query(trim(request.parameter("q")));
    if (query.empty() || query.size() > kLongestQuery) {
      return http::refusal(
          400, fmt::format("q must have from 1 to {} bytes", format_count(kLongestQuery)));
    }
    return reply(sources_, request,
                 page::search(evidence(), atlas(), sources_.engine.tracker().open(),
                              look_up_past(query), query, *window));
  }

 private:
  using Refused = tl::unexpected<http::Response>;

  static tl::expected<page::Window, http::Response> read_window(const http::Request& request,
                                                                size_t usual, size_t most) {
    const auto limit = parse_number<size_t>(request.parameter("limit", std::to_string(usual)));
    if (!limit || *limit == 0 || *limit > most)
      return Refused(http::refusal(400, fmt::format("limit must be from 1 to {}", most)));
    const auto after = parse_number<size_t>(request.parameter("after", "0"));
    if (!after) return Refused(http::refusal(400, "after must be the `next` of an earlier reply"));
    return page::Window{*after, *limit};
  }

  const Evidence& evidence() const { return sources_.engine.evidence(); }

  // Generations begin again with the log, so the version counts too.
  const page::Atlas& atlas() {
    const std::pair edition(evidence().generation(), evidence().topology_version());
    if (!atlas_ || edition != edition_)
      atlas_ = std::make_unique<page::Atlas>(evidence().topology());
    edition_ = edition;
    return *atlas_;
  }

  std::vector<api::Incident> gravest_first() const {
    std::vector<api::Incident> open = open_incidents(sources_);
    page::sort_gravest_first(open);
    return open;
  }

  // Counting may go through every flow. However many pages are open, it gets a hundredth of the
  // analyzer's time, and one more go whenever the verdict must have changed.
  const api::Status& status(const std::vector<api::Incident>& open) {
    constexpr int kRest = 100;
    constexpr size_t kMostWarnings = 50;
    const std::tuple grounds(sources_.stale().has_value(), open.empty(),
                             std::ranges::all_of(open, &api::Incident::has_silenced_by),
                             evidence().last_tick().cut_off());
    if (clock_.now() < status_until_ && grounds == grounds_) return status_;
    const std::clock_t began = std::clock();
    api::Status all = count_status_();
    all.clear_agents();
    all.clear_counter_sources();
    all.clear_open_incidents();
    all.clear_silenced_incidents();
    // The first is then the reply's `stale`, which changes by the second.
    if (std::get<0>(grounds) && !all.warnings().empty())
      all.mutable_warnings()->DeleteSubrange(0, 1);
    if (const int more = all.warnings_size() - static_cast<int>(kMostWarnings); more > 0) {
      all.mutable_warnings()->DeleteSubrange(kMostWarnings, more);
      all.add_warnings(fmt::format("`fabricscope status` has {}.", count_of(more, "more warning")));
    }
    status_ = all;  // a copy, since cleared lists keep their memory
    grounds_ = grounds;
    status_until_ = clock_.now() + kRest * from_seconds(static_cast<double>(std::clock() - began) /
                                                        CLOCKS_PER_SEC);
    return status_;
  }

  Refused unknown_device(const char* type, const std::string& name) {
    return Refused(
        http::refuse_unknown(fmt::format("the topology has no {} '{}'", type, name),
                             page::nearest_devices(evidence().topology(), atlas(), name)));
  }

  tl::expected<page::Focus, http::Response> focus_on_hosts(const std::string& list) {
    const Topology& topology = evidence().topology();
    if (const auto host = topology.find_host(list)) return page::Focus{.devices = {*host}};
    const auto names = expand_host_list(list);
    if (!names) return Refused(http::refusal(400, names.error().message));
    page::Focus focus;
    for (const std::string& name : *names) {
      const auto host = topology.find_host(name);
      if (!host) return unknown_device("host", name);
      focus.devices.push_back(*host);
    }
    return focus;
  }

  tl::expected<page::Focus, http::Response> focus_on_job(const std::string& id) const {
    const JobBook& book = evidence().jobs();
    const auto job = book.jobs().find(book.id_of(id));
    if (job == book.jobs().end())
      return Refused(http::refusal(404, fmt::format("the job '{}' is not running", id)));
    page::Focus focus;
    for (const std::string& name : job->second.hosts) {
      if (const auto host = evidence().topology().find_host(name)) focus.devices.push_back(*host);
    }
    return focus;
  }

  tl::expected<page::Focus, http::Response> read_focus(const http::Request& request) {
    const auto has = [&](const char* key) { return request.query.contains(key); };
    if (std::ranges::count_if(std::array{"incident", "host", "switch", "port", "job"}, has) > 1)
      return Refused(http::refusal(400, "a map takes one of incident, host, switch, port and job"));
    if (has("host")) return focus_on_hosts(request.parameter("host"));
    if (has("job")) return focus_on_job(request.parameter("job"));
    page::Focus focus;
    if (has("incident")) {
      auto found = find_incident(sources_, request.parameter("incident"));
      if (!found) return Refused(found.error());
      focus.incident = std::move(*found);
    } else if (has("switch")) {
      const auto device = evidence().topology().match_device(request.parameter("switch"));
      if (!device) return unknown_device("switch", request.parameter("switch"));
      focus.devices = {*device};
    } else if (has("port")) {
      const auto port = evidence().topology().port_named(request.parameter("port"));
      if (!port) return Refused(http::refusal(404, port.error().message));
      focus.port = *port;
    }
    return focus;
  }

  std::vector<api::Match> look_up_past(const std::string& query) const {
    // A shorter start would read much of the store.
    constexpr size_t kShortestId = 8;
    std::vector<api::Match> found;
    if (query.size() >= kShortestId) {
      if (const auto it = find_incident(sources_, query))
        found.push_back(page::make_match("incident", it->id(), it->summary(), true));
    }
    const auto stored = sources_.job_history.until(query, Time::max());
    if (const std::optional<api::JobView> job = stored.value_or(std::nullopt)) {
      found.push_back(page::make_match("job", job->id(),
                                       count_of(job->hosts_size(), "host") + ", ended", true));
    }
    return found;
  }

  const Sources& sources_;
  std::function<api::Status()> count_status_;
  SmoothClock clock_;
  std::unique_ptr<page::Atlas> atlas_;
  std::pair<uint64_t, uint64_t> edition_;
  api::Status status_;
  Time status_until_;
  std::tuple<bool, bool, bool, bool> grounds_;
};

}  // namespace

void add_page_routes(http::Server& server, const Sources& sources,
                     std::function<api::Status()> status) {
  using Request = const http::Request&;
  for (const page::WebFile& file : page::web_files()) {
    server.route("GET", file.name == "index.html" ? "/" : fmt::format("/web/{}", file.name),
                 [file](Request) { return serve_file(file); });
  }
  const auto desk = std::make_shared<PageDesk>(sources, std::move(status));
  server.route_waiting("GET", "/v1/overview", [desk](Request it) { return desk->overview(it); });
  server.route("GET", "/v1/map", [desk](Request it) { return desk->map(it); });
  server.route("GET", "/v1/device", [desk](Request it) { return desk->device(it); });
  server.route("GET", "/v1/search", [desk](Request it) { return desk->search(it); });
}

}  // namespace fabricscope::analyzer
