#include "analyzer/alert_service.h"

#include <boost/asio/post.hpp>
#include <spdlog/spdlog.h>

#include "analyzer/api/incident_routes.h"
#include "analyzer/outbound/post.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/trusted_time.h"

namespace fabricscope::analyzer {
namespace {

constexpr Duration kAlertPostLimit = 10s;
constexpr size_t kAlertsInAPost = 200;

stored::Alerts load_alerts(const std::filesystem::path& path) {
  stored::Alerts saved;
  std::error_code unreadable;
  if (!std::filesystem::exists(path, unreadable)) return saved;
  if (const auto bytes = read_file(path); bytes && saved.ParseFromString(*bytes)) return saved;
  spdlog::error("{} cannot be read; alerts that ended meanwhile will expire within a day",
                path.string());
  return {};
}

// With no alert it posts an empty list, which shows that the way is open.
Result<> post_alerts(const AlertSettings& settings, const std::string& url,
                     const std::vector<stored::Alert>& alerts, const std::stop_token& stop) {
  outbound::Post post{.url = url + "/api/v2/alerts",
                      .limit = kAlertPostLimit,
                      .ca_file = settings.ca_file,
                      .user = settings.user};
  if (!settings.secret_file.empty()) {
    const auto secret = read_alert_secret(settings.secret_file);
    FABRICSCOPE_TRY(secret);
    post.password = *secret;
    if (post.user.empty()) post.headers.push_back("Authorization: Bearer " + *secret);
  }
  for (size_t first = 0; first == 0 || first < alerts.size(); first += kAlertsInAPost) {
    std::string json = "[";
    for (size_t at = first; at < std::min(alerts.size(), first + kAlertsInAPost); ++at)
      json += (at == first ? "" : ",") + http::to_json(alerts[at]);
    const outbound::Answer answer = outbound::post_json(post, json + "]", stop);
    if (answer.status == 0) return fail("{}", answer.text);
    const std::string words = printable(trim(answer.text));
    if (answer.status / 100 != 2)
      return fail("it answered {}{}{}", answer.status, words.empty() ? "" : ", ", words);
  }
  return {};
}

}  // namespace

AlertService::AlertService(asio::io_context& io, AlertSettings settings,
                           std::filesystem::path state_file)
    : io_(io),
      state_file_(std::move(state_file)),
      book_(std::move(settings), load_alerts(state_file_)) {
  for (const std::string& url : book_.settings().urls) receivers_.emplace_back(url);
}

void AlertService::step(Time now, const Sources& sources, bool may_raise) {
  auto open = open_incidents(sources);
  if (!may_raise) {
    const stored::Alerts told = book_.to_save();
    std::set<std::string> own;
    for (const stored::Alert& it : told.firing()) {
      if (it.labels().contains("incident")) own.insert(it.labels().at("incident"));
    }
    std::erase_if(open, [&](const api::Incident& it) { return !own.contains(it.id()); });
  }
  book_.step(now, open, sources.stale().has_value());
}

Task<> AlertService::run(const Sources& sources, std::function<bool()> may_raise) {
  while (!receivers_.empty()) {
    const Time now = trusted_time();
    // With no topology yet, no silence can be matched.
    if (sources.engine.evidence().now() != Time()) step(now, sources, may_raise());
    book_.forget_what_all_have(
        std::ranges::min_element(receivers_, {}, &Receiver::told_at)->told_at);
    save();
    for (Receiver& it : receivers_) {
      const bool has_news = it.revision != book_.revision();
      if (!it.sender.joinable() && clock_.now() >= it.wait_until &&
          (has_news || std::chrono::abs(now - it.told_at) >= AlertBook::kResendEvery))
        send(now, it);
    }
    co_await sleep_for(1s);
  }
}

// A full disk must not keep a page back, so a failure is only told.
void AlertService::save() {
  if (saved_revision_ == book_.revision()) return;
  const auto saved =
      write_file(state_file_, book_.to_save().SerializeAsString(), Durability::kBuffered);
  if (!saved) {
    save_retry_.failed(saved.error().message);
    return;
  }
  saved_revision_ = book_.revision();
  save_retry_.succeeded();
}

void AlertService::send(Time now, Receiver& receiver) {
  const auto conclude = [this, &receiver, now, revision = book_.revision()](const Result<>& posted,
                                                                            size_t count) {
    receiver.sender = {};
    if (!posted) {
      receiver.wait_until = clock_.now() + receiver.retry.failed(posted.error().message);
      return;
    }
    receiver.retry.succeeded();
    receiver.revision = revision;
    receiver.told_at = now;
    receiver.sent += count;
  };
  receiver.sender =
      std::jthread([this, conclude, url = receiver.url,
                    alerts = book_.to_send(now, receiver.told_at)](const std::stop_token& stop) {
        asio::post(io_, [conclude, count = alerts.size(),
                         posted = post_alerts(book_.settings(), url, alerts, stop)] {
          conclude(posted, count);
        });
      });
}

std::vector<std::string> AlertService::warnings() const {
  std::vector<std::string> warnings;
  const auto tell = [&](const Retry& retry) {
    if (!retry.problem().empty()) warnings.push_back("The analyzer " + retry.problem() + ".");
  };
  for (const Receiver& it : receivers_) tell(it.retry);
  tell(save_retry_);
  if (book_.left_out() > 0) {
    warnings.push_back(fmt::format("So many incidents are open that {} raise no alert.",
                                   format_count(book_.left_out())));
  }
  return warnings;
}

void AlertService::describe(Scrape& scrape) const {
  for (const Receiver& it : receivers_) {
    scrape.gauge("alertmanager_up", "Whether it took the last alerts that it was sent.",
                 it.revision && it.retry.problem().empty() ? 1 : 0, {{"url", it.url}});
    scrape.counter("alertmanager_alerts_sent_total", "Alerts that it took, repeats included.",
                   it.sent, {{"url", it.url}});
  }
}

}  // namespace fabricscope::analyzer
