#pragma once

#include <functional>
#include <map>
#include <memory>

#include "agent/surveys/findings.h"
#include "agent/surveys/schedule.h"
#include "agent/switches/gnmi_walker.h"
#include "agent/switches/profile.h"

namespace fabricscope::agent {

// A switch's neighbours and addresses, from OpenConfig's paths or SONiC's tables. A survey is the
// first sample of streams of its own, since later samples need not say what has gone.
class GnmiSurveyor : private GnmiWalker::Sink {
 public:
  using Moment = SurveySchedule::Moment;
  // The caller's connection, which has no other streams from `first_stream` on.
  struct Streams {
    size_t first_stream;
    std::function<void(size_t stream, const Subscription&)> open;
    std::function<void(size_t stream)> cancel;
  };

  GnmiSurveyor(std::shared_ptr<const Profile> profile, Streams streams);

  bool is_busy() const { return began_at_.has_value(); }
  void begin(Moment now);
  // With the connection that it was using.
  void abandon() { began_at_.reset(); }

  // `response` is null for a message that is not gNMI.
  void on_message(size_t stream, const gnmi::SubscribeResponse* response);
  void on_end(size_t stream, int status);

  // Ends a survey that is complete or overdue. Nothing if it is neither, or if a part of it failed.
  std::optional<Findings> finish(Moment now);

 private:
  using Path = std::span<const std::string_view>;
  struct Part {
    enum class State : uint8_t { kOpen, kWhole, kRefused, kFailed, kShunned };

    State state = State::kOpen;
    std::map<std::pair<std::string, std::string>, LldpNeighbor> heard;  // by port and id
    std::set<std::pair<std::string, IpAddress>> addresses;
  };

  Part* open_part(size_t stream);
  void close(size_t stream, Part& part, Part::State state);
  void take_leaf(Path path, const GnmiWalker::Make& make, bool first) override;
  void remove(Path /*path*/) override {}
  void complain(std::string /*problem*/) override { spoilt_ = true; }
  void take_address(std::string_view port, std::string_view address);
  LldpNeighbor* neighbour(std::string_view port, std::string_view id);

  std::shared_ptr<const Profile> profile_;
  Streams streams_;
  GnmiWalker walker_;
  // These three are by subscription.
  std::vector<SurveyTable> tables_;
  std::vector<Moment> shunned_until_;
  std::vector<Part> parts_;
  size_t first_stream_;  // of this survey
  std::optional<Moment> began_at_;
  // Of the message being read.
  Part* part_ = nullptr;
  bool spoilt_ = false;
};

}  // namespace fabricscope::agent
