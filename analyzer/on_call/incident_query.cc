#include "analyzer/on_call/incident_query.h"

#include <algorithm>

#include "analyzer/incidents/forms.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// About a tenth of a second.
constexpr size_t kMostReadForAPage = 20'000;

// A place in the list of open incidents, which that of the resolved follows.
struct PageCursor {
  static PageCursor of(const api::Incident& it) {
    return {it.state() != "open", IncidentStore::Position::of(it)};
  }
  bool operator<(const PageCursor& other) const {
    return resolved != other.resolved ? other.resolved : position < other.position;
  }
  std::string text() const {
    return fmt::format("{}{}.{}", resolved ? 'r' : 'o', position.opened_at, position.id);
  }

  bool resolved = false;
  IncidentStore::Position position;
};

std::optional<PageCursor> parse_page_cursor(std::string_view text) {
  const size_t dot = text.find('.');
  if (dot == std::string_view::npos || (text[0] != 'o' && text[0] != 'r')) return std::nullopt;
  const auto opened_at = parse_number<int64_t>(text.substr(1, dot - 1));
  if (!opened_at) return std::nullopt;
  return PageCursor{text[0] == 'r', {*opened_at, std::string(text.substr(dot + 1))}};
}

// By name alone, so that it also finds what has left the topology.
bool is_asked_for(const IncidentQuery& query, std::string_view name) {
  const size_t arrow = name.find("->");
  const std::string_view far = arrow == std::string_view::npos ? name : name.substr(arrow + 2);
  return std::ranges::any_of(std::array{first_end_of(name), far}, [&](std::string_view end) {
    return end == query.port || query.devices.contains(end.substr(0, end.find(':')));
  });
}

// A text that every incident that matches has in it somewhere; it may be empty.
std::string_view sought_by(const IncidentQuery& query) {
  if (!query.job.empty()) return query.job;
  if (query.devices.empty()) return query.port;
  return query.devices.size() == 1 && query.port.empty() ? std::string_view(*query.devices.begin())
                                                         : "";
}

}  // namespace

std::string_view first_end_of(std::string_view name) {
  return name.substr(0, std::min(name.find("<->"), name.find("->")));
}

bool is_a_page_cursor(const std::string& text) { return parse_page_cursor(text).has_value(); }

bool is_seen_in(Interval period, const api::Incident& incident) {
  return from_timestamp(incident.opened_at()) <= period.to &&
         (incident.state() == "open" ||
          incident.last_seen_at().seconds() >= to_timestamp(period.from).seconds());
}

bool IncidentQuery::matches(const api::Incident& incident) const {
  if (!(incident.state() == "open" ? open : resolved) ||
      (!severities.empty() && !severities.contains(incident.severity())) ||
      (!job.empty() && std::ranges::count(incident.affected_jobs(), job) == 0))
    return false;
  const auto is_named = [&](const api::Suspect& it) {
    return it.type() != "job" && is_asked_for(*this, it.name());
  };
  const auto fits = [&](const api::Incident& form) {
    return is_seen_in(period, form) && (kinds.empty() || kinds.contains(form.kind())) &&
           ((devices.empty() && port.empty()) || std::ranges::any_of(form.suspects(), is_named) ||
            std::ranges::any_of(form.also_hit(), is_named));
  };
  return incident.earlier().empty() ? fits(incident)
                                    : std::ranges::any_of(forms_of(incident), fits);
}

Result<api::Incidents> query_incidents(const IncidentQuery& query,
                                       std::vector<api::Incident> at_hand, IncidentStore& store) {
  const PageCursor after = parse_page_cursor(query.after).value_or(PageCursor());
  std::vector<api::Incident>& found = at_hand;
  std::erase_if(found, [&](const api::Incident& it) {
    return !(after < PageCursor::of(it)) || !query.matches(it);
  });
  std::optional<PageCursor> read_until;
  if (query.resolved) {
    size_t read = 0;
    size_t taken = 0;
    FABRICSCOPE_TRY(store.each_resolved_during(
        query.period, after.resolved ? after.position : IncidentStore::Position(),
        [&](api::Incident it) {
          if (++read == kMostReadForAPage) read_until = PageCursor::of(it);
          if (query.matches(it)) {
            found.push_back(std::move(it));
            ++taken;
          }
          return !read_until && taken <= query.limit;
        },
        sought_by(query)));
  }
  std::ranges::sort(found, [](const api::Incident& a, const api::Incident& b) {
    return PageCursor::of(a) < PageCursor::of(b);
  });
  api::Incidents page;
  if (read_until) page.set_next(read_until->text());
  for (api::Incident& it : found) {
    if (read_until && *read_until < PageCursor::of(it)) break;
    if (static_cast<size_t>(page.incidents_size()) == query.limit) {
      page.set_next(PageCursor::of(*page.incidents().rbegin()).text());
      break;
    }
    *page.add_incidents() = std::move(it);
  }
  return page;
}

}  // namespace fabricscope::analyzer
