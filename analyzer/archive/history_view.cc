#include "analyzer/archive/history_view.h"

#include <cmath>

#include <fmt/chrono.h>

#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::archive {
namespace {

// Healthy links lose up to five times the background, on one of the half dozen links of a path.
constexpr double kTimesTheUsualLoss = 3;
constexpr double kDeviationsBeyond = 5;
constexpr double kFewestLostToStandOut = 10;

using Count = std::optional<double>;

Count plus(Count a, Count b) { return a || b ? Count(a.value_or(0) + b.value_or(0)) : Count(); }

struct Figures {
  // One link's. Without its sender, they are those of the receiving port.
  static Figures of_link(const PortRecord& receiver, const PortRecord* sender) {
    const PortRecord& other = sender == nullptr ? receiver : *sender;
    const auto field = [&](PortRecord::Field it) { return static_cast<double>(receiver[it]); };
    return {
        .minutes_probed = receiver[PortRecord::kMinutesProbed],
        .seconds_counted =
            std::max(receiver[PortRecord::kSecondsCounted], other[PortRecord::kSecondsCounted]),
        .probes = {field(PortRecord::kSent), field(PortRecord::kLost)},
        .lost_elsewhere = field(PortRecord::kLostElsewhere),
        .round_trip_sum = field(PortRecord::kRoundTripSum),
        .timed = field(PortRecord::kMinutesTimed),
        .worst_round_trip = field(PortRecord::kWorstRoundTrip),
        .errors = receiver.count(PortRecord::kErrors),
        .discards =
            plus(receiver.count(PortRecord::kRxDiscards), other.count(PortRecord::kTxDiscards)),
        .pauses = std::max(other.count(PortRecord::kPausesReceived),
                           sender == nullptr ? Count() : receiver.count(PortRecord::kPausesSent)),
        .link_downs =
            std::max(receiver.count(PortRecord::kLinkDowns), other.count(PortRecord::kLinkDowns)),
        .retransmits = other.count(PortRecord::kRetransmits),
        .saturated = ((receiver[PortRecord::kCounted] | other[PortRecord::kCounted]) &
                      PortRecord::kSaturatedBit) != 0};
  }

  void add_later(const Figures& other) {
    minutes_probed += other.minutes_probed;
    seconds_counted += other.seconds_counted;
    probes += other.probes;
    lost_elsewhere += other.lost_elsewhere;
    compared += other.compared;
    round_trip_sum += other.round_trip_sum;
    timed += other.timed;
    worst_round_trip = std::max(worst_round_trip, other.worst_round_trip);
    errors = plus(errors, other.errors);
    discards = plus(discards, other.discards);
    pauses = plus(pauses, other.pauses);
    link_downs = plus(link_downs, other.link_downs);
    retransmits = plus(retransmits, other.retransmits);
    saturated |= other.saturated;
  }
  // Of the same time.
  void add_beside(const Figures& other) {
    const uint64_t minutes = std::max(minutes_probed, other.minutes_probed);
    const uint64_t seconds = std::max(seconds_counted, other.seconds_counted);
    add_later(other);
    minutes_probed = minutes;
    seconds_counted = seconds;
  }

  bool is_empty() const { return probes.sent == 0 && lost_elsewhere == 0 && seconds_counted == 0; }
  bool stands_out() const {
    return probes.lost >= kFewestLostToStandOut &&
           probes.lost >
               kTimesTheUsualLoss * compared.lost + kDeviationsBeyond * std::sqrt(compared.lost);
  }

  api::HistoryFigures message() const {
    api::HistoryFigures out;
    out.set_minutes_probed(static_cast<uint32_t>(minutes_probed));
    out.set_minutes_counted(static_cast<uint32_t>((seconds_counted + 30) / 60));
    if (probes.sent > 0) {
      out.set_sent(probes.sent);
      out.set_lost(probes.lost);
    }
    if (probes.sent > 0 || lost_elsewhere > 0) out.set_lost_elsewhere(lost_elsewhere);
    if (compared.sent > 0) out.set_usual_loss_ratio(round_to_digits(compared.ratio(), 3));
    out.set_stands_out(stands_out());
    if (timed > 0) {
      const auto in_us = [](double it) {
        return round_to_digits(it * PortRecord::kRoundTripUnitUs, 3);
      };
      out.set_round_trip_us(in_us(round_trip_sum / timed));
      out.set_worst_round_trip_us(in_us(worst_round_trip));
    }
    if (errors) out.set_errors(*errors);
    if (discards) out.set_discards(*discards);
    if (pauses) out.set_pauses(*pauses);
    if (link_downs) out.set_link_downs(*link_downs);
    if (retransmits) out.set_retransmits(*retransmits);
    out.set_saturated(saturated);
    return out;
  }

  uint64_t minutes_probed = 0;
  uint64_t seconds_counted = 0;
  analyzer::Tally probes;
  double lost_elsewhere = 0;
  analyzer::Tally compared;  // what its probes would have lost at the fabric's usual ratio
  double round_trip_sum = 0;
  double timed = 0;
  double worst_round_trip = 0;
  Count errors;
  Count discards;
  Count pauses;
  Count link_downs;
  Count retransmits;
  bool saturated = false;
};

std::pair<std::string, std::string> device_and_port(std::string_view name) {
  const size_t colon = std::min(name.find(':'), name.size());
  return {std::string(name.substr(0, colon)),
          std::string(name.substr(std::min(colon + 1, name.size())))};
}

// Reads a device once, however many of its ports are asked for.
class PortReader {
 public:
  using Periods = std::map<Time, PortRecord>;

  PortReader(RollupStore& store, Grain grain, Interval interval)
      : store_(store), grain_(grain), interval_(interval) {}

  Result<Periods> read(const std::string& device, const RollupStore::End& end) {
    if (name_ != device) {
      auto found = store_.find(device);
      FABRICSCOPE_TRY(found);
      device_ = std::move(*found).value_or(RollupStore::Device());
      auto rows = store_.read(device_.id, grain_, interval_);
      FABRICSCOPE_TRY(rows);
      rows_ = std::move(*rows);
      name_ = device;
    }
    const auto at =
        static_cast<size_t>(std::ranges::find(device_.ends, end) - device_.ends.begin());
    Periods periods;
    for (const auto& [start, records] : rows_) {
      if (at < records.size() && at < device_.ends.size()) periods[start] = records[at];
    }
    return periods;
  }

 private:
  RollupStore& store_;
  Grain grain_;
  Interval interval_;
  std::optional<std::string> name_;
  RollupStore::Device device_;
  std::map<Time, PortRecords> rows_;
};

std::string period_name(Grain grain, Time start) {
  const std::tm utc = fmt::gmtime(to_timestamp(start).seconds());
  return grain == Grain::kDay ? fmt::format("{:%Y-%m-%d}", utc)
                              : fmt::format("{:%Y-%m-%d %H:%M}", utc);
}

class Historian {
 public:
  Historian(RollupStore& store, const Subject& subject, bool is_host, Grain grain,
            Interval interval)
      : subject_(subject),
        is_host_(is_host),
        grain_(grain),
        interval_(interval),
        own_(store, grain, interval),
        others_(store, grain, interval) {}

  Result<api::History> run(const std::vector<RollupStore::End>& ends) {
    auto usual = others_.read(RollupStore::kWholeFabric, {});
    FABRICSCOPE_TRY(usual);
    usual_ = std::move(*usual);
    for (const RollupStore::End& end : ends) FABRICSCOPE_TRY(add_end(end));
    return conclude();
  }

 private:
  void add(const std::string& part, Time start, Figures figures, bool with_link_downs = true) {
    if (figures.is_empty()) return;
    if (const auto usual = usual_.find(start); usual != usual_.end()) {
      const Figures fabric = Figures::of_link(usual->second, nullptr);
      figures.compared = {figures.probes.sent, figures.probes.sent * fabric.probes.ratio()};
    }
    parts_[part].add_later(figures);
    if (!with_link_downs) figures.link_downs.reset();
    periods_[start].add_beside(figures);
  }

  Result<> add_end(const RollupStore::End& end) {
    const std::string name = subject_.device + ":" + end.port;
    auto near = own_.read(subject_.device, end);
    FABRICSCOPE_TRY(near);
    if (subject_.port.empty() && !is_host_) {
      const std::string inward = end.far_end + "->" + name;
      for (const auto& [start, it] : *near) add(inward, start, Figures::of_link(it, nullptr));
      return {};
    }
    const auto [far_device, far_port] = device_and_port(end.far_end);
    auto far = others_.read(far_device, {far_port, name});
    FABRICSCOPE_TRY(far);
    for (const auto& [start, it] : *far) near->try_emplace(start);
    for (const auto& [start, ours] : *near) {
      const PortRecord& theirs = (*far)[start];
      Figures outward = Figures::of_link(theirs, &ours);
      Figures inward = Figures::of_link(ours, &theirs);
      if (subject_.port.empty()) {
        inward.link_downs.reset();
        outward.add_beside(inward);
        add(name + "<->" + end.far_end, start, outward);
        continue;
      }
      add(name + "->" + end.far_end, start, outward);
      if (!subject_.one_way) add(end.far_end + "->" + name, start, inward, false);
    }
    return {};
  }

  // "on 3 of 30 days, from 2026-12-01 to 2026-12-24"
  std::string when(const std::function<bool(const Figures&)>& holds) const {
    std::vector<Time> starts;
    for (const auto& [start, it] : periods_) {
      if (holds(it)) starts.push_back(start);
    }
    if (starts.empty()) return "";
    const std::string first = period_name(grain_, starts.front());
    if (periods_.size() == 1)
      return grain_ == Grain::kDay ? "on the one day on record" : "in the one hour on record";
    return fmt::format(
        "{} {} of {}, {}", grain_ == Grain::kDay ? "on" : "in", format_count(starts.size()),
        count_of(periods_.size(), grain_ == Grain::kDay ? "day" : "hour"),
        starts.size() == 1
            ? first
            : fmt::format("from {} to {}", first, period_name(grain_, starts.back())));
  }

  std::string summarize(const Figures& total) const {
    if (periods_.empty()) return "Nothing is on record of it in that period.";
    const auto amount = [](double it) { return format_count(static_cast<uint64_t>(it)); };
    std::string text = "No probe is known to have crossed it.";
    if (total.probes.sent > 0) {
      const std::string lossy = when(&Figures::stands_out);
      text = fmt::format("{} Of {} probes across it, {} lost, there or elsewhere on their way.",
                         lossy.empty() ? "Its loss never stood out from the fabric's."
                                       : fmt::format("Its loss stood out {}.", lossy),
                         amount(total.probes.sent),
                         total.probes.lost == 1 ? "1 was" : amount(total.probes.lost) + " were");
    }
    if (total.errors > 0) {
      text += fmt::format(" It counted {} {}.",
                          count_of(static_cast<uint64_t>(total.errors.value_or(0)), "error"),
                          when([](const Figures& it) { return it.errors > 0; }));
    }
    if (total.link_downs > 0) {
      text +=
          fmt::format(" It counted {} {}.",
                      count_of(static_cast<uint64_t>(total.link_downs.value_or(0)), "link-down"),
                      when([](const Figures& it) { return it.link_downs > 0; }));
    }
    return total.seconds_counted == 0 ? text + " No counter of it was read." : text;
  }

  api::History conclude() const {
    api::History history;
    const char* type_of_device = is_host_ ? "host" : "switch";
    history.set_type(subject_.port.empty()                  ? type_of_device
                     : is_host_ && subject_.far_end.empty() ? "nic"
                                                            : "link");
    history.set_name(subject_.name());
    history.set_by(grain_ == Grain::kDay ? "day" : "hour");
    *history.mutable_from() = to_timestamp(interval_.from);
    Figures total;
    for (Time start = periods_.empty() ? Time::max() : periods_.begin()->first;
         start <= interval_.to; start += length_of(grain_)) {
      const auto found = periods_.find(start);
      const Figures figures = found == periods_.end() ? Figures() : found->second;
      total.add_later(figures);
      *(*history.add_periods() = figures.message()).mutable_from() = to_timestamp(start);
    }
    *history.mutable_total() = total.message();
    history.set_summary(summarize(total));
    std::vector<std::pair<std::string, Figures>> parts(parts_.begin(), parts_.end());
    std::ranges::stable_sort(parts, std::greater(), [](const auto& part) {
      const Figures& it = part.second;
      return std::tuple(it.stands_out() ? it.probes.ratio() : 0, it.errors.value_or(0),
                        it.link_downs.value_or(0), it.discards.value_or(0), it.probes.ratio());
    });
    for (const auto& [name, figures] : parts) {
      api::HistoryPart& part = *history.add_parts();
      part.set_name(name);
      *part.mutable_total() = figures.message();
    }
    return history;
  }

  const Subject& subject_;
  bool is_host_;
  Grain grain_;
  Interval interval_;
  PortReader own_;
  PortReader others_;
  PortReader::Periods usual_;
  std::map<Time, Figures> periods_;
  std::map<std::string, Figures> parts_;
};

// "gpu-01.example.com:Eth1" as the topology has it, as far as it does.
std::pair<std::string, std::string> spell(const Topology& topology, std::string_view name) {
  auto [device, port] = device_and_port(trim(name));
  const auto known = topology.match_device(device);
  if (!known) return {device, port};
  const auto own = port.empty() ? std::nullopt : topology.match_port(*known, port);
  return {topology.device(*known).name, own ? topology.port(*own).name : port};
}

// The cables that it has had, and those that it has, which may have no record yet.
std::vector<RollupStore::End> ends_of(const Topology& topology, const Subject& subject,
                                      std::vector<RollupStore::End> ends) {
  if (const auto device = topology.find_device(subject.device)) {
    for (const PortId port : topology.device(*device).ports)
      ends.push_back({topology.port(port).name, topology.port_name(far_end(port))});
  }
  std::erase_if(ends, [&](const RollupStore::End& it) {
    return (!subject.port.empty() && it.port != subject.port) ||
           (!subject.far_end.empty() && it.far_end != subject.far_end);
  });
  // By the far end, so that each device there is read once.
  std::ranges::sort(ends, {}, [](const auto& it) { return std::tie(it.far_end, it.port); });
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  return ends;
}

}  // namespace

Subject Subject::parse(const Topology& topology, std::string_view name) {
  Subject subject;
  const size_t both_ways = name.find("<->");
  const size_t arrow = std::min(both_ways, name.find("->"));
  std::tie(subject.device, subject.port) = spell(topology, name.substr(0, arrow));
  if (arrow == std::string_view::npos) return subject;
  subject.one_way = arrow != both_ways;
  const auto [device, port] = spell(topology, name.substr(arrow + (subject.one_way ? 2 : 3)));
  subject.far_end = device + ":" + port;
  return subject;
}

std::string Subject::name() const {
  if (port.empty()) return device;
  return device + ":" + port + (far_end.empty() ? "" : one_way ? "->" : "<->") + far_end;
}

Result<std::optional<api::History>> describe_history(RollupStore& store, const Topology& topology,
                                                     const Subject& subject, Grain grain,
                                                     Interval interval) {
  if (subject.device == RollupStore::kWholeFabric ||
      (subject.port.empty() && !subject.far_end.empty()))
    return std::nullopt;
  const auto found = store.find(subject.device);
  FABRICSCOPE_TRY(found);
  const RollupStore::Device stored = found->value_or(RollupStore::Device());
  const auto ends = ends_of(topology, subject, stored.ends);
  const auto device = topology.find_device(subject.device);
  if (ends.empty() && !(device && subject.port.empty())) return std::nullopt;

  interval.from =
      start_of(grain, std::max(interval.from, interval.to - (kMostPeriods - 1) * length_of(grain)));
  const uint64_t damaged = store.damaged_rows();
  const bool is_host = device ? topology.device(*device).is_host : stored.is_host;
  auto history =
      Historian(store, subject, is_host, grain, {interval.from, interval.to - 1us}).run(ends);
  FABRICSCOPE_TRY(history);
  *history->mutable_to() = to_timestamp(interval.to);
  if (store.damaged_rows() > damaged)
    history->add_warnings("Some of its record is damaged, and is left out.");
  if (history->total().saturated())
    history->add_warnings("A counter was stuck at its ceiling, so its counts may be too low.");
  return std::move(*history);
}

}  // namespace fabricscope::archive
