#include <algorithm>

#include "agent/surveys/gnmi_surveyor.h"
#include "agent/switches/gnmi_channel.h"
#include "agent/switches/gnmi_tree.h"
#include "agent/switches/sources.h"
#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

constexpr const char* kSubscribeMethod = "/gnmi.gNMI/Subscribe";
constexpr auto kListenSlice = 250ms;
constexpr Duration kFirstSampleLimit = 15s;
// A round of samples is over when nothing has come for this long, or is taken as over at the limit.
constexpr auto kLull = 100ms;
constexpr Duration kLongestRound = 1s;
constexpr Duration kSlowSamples = 1min;
constexpr int kMissedSamples = 3;
constexpr size_t kMessageRoomBytes = 32 << 10;

class GnmiSource : public Source {
 public:
  GnmiSource(SwitchConfig config, Duration interval)
      : config_(std::move(config)),
        subscriptions_(config_.profile->subscriptions),
        interval_(interval),
        surveyor_(config_.profile, survey_streams()) {}

  Result<Reading> read(const std::stop_token& stop) override {
    auto reading = take_sample(stop);
    if (!reading) {
      connection_.reset();
      surveyor_.abandon();
      schedule_ = {};
    }
    return reading;
  }

  void listen(Clock::time_point until, const std::stop_token& stop) override {
    while (!stop.stop_requested() && connection_->failure.empty() && Clock::now() < until) {
      hear(std::min(kListenSlice,
                    std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now())));
    }
  }

 private:
  struct Stream {
    bool synced = false;
    bool has_values = false;  // one with nothing under its path is silent for good
    Clock::time_point heard_at;
    std::string given_up_for;  // while it is being cancelled
                               // While an optional one is closed.
    std::string problem;
    Clock::time_point reopen_at;
    uint32_t failures = 0;
  };
  struct Connection {
    explicit Connection(const SwitchConfig& config)
        : tree(config.profile), streams(config.profile->subscriptions.size()) {}

    GnmiChannel channel;
    GnmiTree tree;
    std::vector<Stream> streams;
    Clock::time_point made_at = Clock::now();
    bool answered = false;
    std::string failure;
  };

  GnmiSurveyor::Streams survey_streams() {
    return {subscriptions_.size(),
            [this](size_t stream, const Subscription& it) { subscribe(stream, it, kSlowSamples); },
            [this](size_t stream) { connection_->channel.grpc->cancel(stream); }};
  }

  void subscribe(size_t stream, const Subscription& subscription, Duration interval) {
    connection_->channel.grpc->open(
        stream, kSubscribeMethod,
        subscribe_request(*config_.profile, subscription, interval).SerializeAsString());
  }

  Duration interval_of(size_t stream) const {
    return subscriptions_[stream].slow ? kSlowSamples : interval_;
  }

  void open(size_t stream) {
    connection_->streams[stream].problem.clear();
    connection_->streams[stream].heard_at = Clock::now();
    subscribe(stream, subscriptions_[stream], interval_of(stream));
  }

  Result<> connect(const std::stop_token& stop) {
    auto channel = open_gnmi_channel(config_);
    FABRICSCOPE_TRY(channel);
    connection_ = std::make_unique<Connection>(config_);
    connection_->channel = std::move(*channel);
    for (size_t stream = 0; stream < subscriptions_.size(); ++stream) open(stream);
    survey_if_due();
    const std::vector<Stream>& streams = connection_->streams;
    const auto is_awaited = [](const Stream& it) { return !it.synced && it.problem.empty(); };
    while (connection_->failure.empty() && !stop.stop_requested() &&
           std::any_of(streams.begin(), streams.end(), is_awaited) &&
           Clock::now() - connection_->made_at < kFirstSampleLimit) {
      hear(kListenSlice);
    }
    return {};
  }

  void on_end(size_t stream, int status, std::string message) {
    if (stream >= subscriptions_.size()) return surveyor_.on_end(stream, status);
    connection_->channel.hide_password(message);
    std::string cause =
        fmt::format("it ended the subscription to {}: {}", subscriptions_[stream].text,
                    message.empty() ? "no cause given" : message);
    const bool refused = status == kGrpcUnauthenticated || status == kGrpcPermissionDenied;
    if (refused) cause = "it refuses the credentials: " + message;
    if (status == kGrpcUnavailable) {
      cause = connection_->answered
                  ? fmt::format("lost the connection to {}: {}", config_.address(), message)
                  : fmt::format("cannot reach {}: {}", config_.address(),
                                why_unreachable(message, config_.tls));
    }
    if (!subscriptions_[stream].optional) {
      connection_->failure = cause;
      return;
    }
    Stream& it = connection_->streams[stream];
    it.problem = it.given_up_for.empty() ? cause : std::exchange(it.given_up_for, "");
    it.synced = false;
    it.has_values = false;
    it.reopen_at = Clock::now() + back_off(interval_, ++it.failures);
    connection_->tree.forget(stream);
  }

  void on_message(size_t from, const std::string& bytes) {
    // A message is dozens of small objects, which the heap is slow to give and take back.
    google::protobuf::Arena arena(room_.data(), room_.size());
    auto& response = *google::protobuf::Arena::CreateMessage<gnmi::SubscribeResponse>(&arena);
    const bool parsed = response.ParseFromString(bytes);
    if (from >= subscriptions_.size())
      return surveyor_.on_message(from, parsed ? &response : nullptr);
    if (!parsed) return connection_->tree.complain("it sent a message that is not gNMI");
    Stream& stream = connection_->streams[from];
    connection_->answered = true;
    stream.heard_at = Clock::now();
    stream.has_values |= response.has_update();
    stream.synced |= response.sync_response();
    if (stream.synced) stream.failures = 0;
    connection_->tree.apply(stream.heard_at, from, response.update());
  }

  // Returns whether anything came.
  bool hear(std::chrono::milliseconds wait) {
    auto event = connection_->channel.grpc->next(wait);
    if (!event) return false;
    if (event->status) {
      on_end(event->stream, *event->status, std::move(event->bytes));
    } else {
      on_message(event->stream, event->bytes);
    }
    return true;
  }

  // Returns what is wrong with the first optional stream that has something wrong.
  Result<std::string> review_streams() {
    std::string problem;
    for (size_t at = 0; at < subscriptions_.size(); ++at) {
      Stream& stream = connection_->streams[at];
      const Duration limit = kMissedSamples * interval_of(at) + kLongestRound;
      std::string own = stream.problem;
      const bool stopped = stream.has_values && Clock::now() - stream.heard_at > limit;
      if (own.empty() && (!stream.synced || stopped)) {
        own = fmt::format(
            "{} {} {}", config_.address(),
            stream.synced ? "has stopped sending" : "has not finished a first sample of",
            subscriptions_[at].text);
        if (!subscriptions_[at].optional) return fail("{}", own);
        if (Clock::now() - stream.heard_at > limit) {
          connection_->tree.forget(at);
          stream.given_up_for = own;
          connection_->channel.grpc->cancel(at);
        }
      }
      if (!stream.problem.empty() && Clock::now() >= stream.reopen_at) open(at);
      if (problem.empty()) problem = own;
    }
    return problem;
  }

  // The switch samples by its own clock, and a reading just before a round would be a round old.
  void await_round(const std::stop_token& stop) {
    const Stream& first = connection_->streams.front();
    const Clock::time_point last = first.heard_at;
    if (Clock::now() - last < interval_ * 3 / 4) return;
    while (first.heard_at == last && Clock::now() < last + interval_ * 9 / 8 &&
           connection_->failure.empty() && !stop.stop_requested()) {
      hear(kLull);
    }
  }

  void survey_if_due() {
    if (!surveyor_.is_busy() && schedule_.start(Clock::now())) surveyor_.begin(Clock::now());
  }

  // A survey is begun at one reading and joins the next, so that the counters wait for nothing.
  void add_survey(Reading& reading) {
    if (auto findings = surveyor_.finish(Clock::now())) {
      for (auto& [port, found] : *findings) found.aliases.insert(connection_->tree.alias_of(port));
      reading.surveys.push_back(switch_survey(config_.name, std::move(*findings), reading.ports));
    }
    schedule_.observe(states_of(reading.ports));
    survey_if_due();
  }

  Result<Reading> take_sample(const std::stop_token& stop) {
    if (!connection_) FABRICSCOPE_TRY(connect(stop));
    await_round(stop);
    for (const auto limit = Clock::now() + kLongestRound;
         connection_->failure.empty() && Clock::now() < limit && hear(kLull);) {
    }
    if (!connection_->failure.empty()) return fail("{}", connection_->failure);
    const auto problem = review_streams();
    FABRICSCOPE_TRY(problem);
    Reading reading = connection_->tree.snapshot(Clock::now(), interval_ * 3 / 2);
    if (reading.ports.empty()) {
      return fail("nothing that it sends is in the profile {}", config_.profile->name);
    }
    if (reading.problem.empty()) reading.problem = *problem;
    reading.uptime = std::chrono::floor<Duration>(Clock::now() - connection_->made_at);
    add_survey(reading);
    return reading;
  }

  SwitchConfig config_;
  const std::vector<Subscription>& subscriptions_;
  Duration interval_;
  std::unique_ptr<Connection> connection_;
  SurveySchedule schedule_;
  GnmiSurveyor surveyor_;
  std::vector<char> room_ = std::vector<char>(kMessageRoomBytes);
};

}  // namespace

std::unique_ptr<Source> make_gnmi_source(SwitchConfig config, Duration interval) {
  return std::make_unique<GnmiSource>(std::move(config), interval);
}

}  // namespace fabricscope::agent
