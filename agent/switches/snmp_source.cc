#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "agent/surveys/snmp_surveyor.h"
#include "agent/switches/snmp_session.h"
#include "agent/switches/sources.h"

namespace fabricscope::agent {
namespace {

constexpr std::array<uint32_t, 8> kSysUpTime = {1, 3, 6, 1, 2, 1, 1, 3};
constexpr std::array<uint32_t, 12> kEntPhysicalDescr = {1, 3, 6, 1, 2, 1, 47, 1, 1, 1, 1, 2};
// Their replies fit an Ethernet frame.
constexpr size_t kRowsAtATime = 44;
// Names, optics and the columns that a switch lacks are asked for this often.
constexpr Duration kStocktakingInterval = 1min;
constexpr Duration kLongestSnmpReading = 45s;

// The first five columns of a sensor table (RFC 3433): type, scale, precision, value and status.
using Sensor = std::array<double, 5>;

std::optional<double> sensor_dbm(const Sensor& sensor) {
  constexpr double kWatts = 6;
  constexpr double kUnits = 9;
  const auto [type, scale, precision, value, status] = sensor;
  if (status != 1) return std::nullopt;
  const double measured = value * std::pow(10, 3 * (scale - kUnits) - precision);
  return type == kWatts ? to_dbm(measured * 1e3) : measured;
}

constexpr Duration kShunFor = 5min;

class SnmpSource : public Source {
 public:
  explicit SnmpSource(SwitchConfig config)
      : config_(std::move(config)),
        rules_(config_.profile->rules),
        surveyor_(std::bind_front(&SnmpSource::walk_quietly, this)) {}

  Result<Reading> read(const std::stop_token& stop) override {
    stop_ = stop;
    began_ = Clock::now();
    FieldSorter sorter(*config_.profile);
    auto reading = read_all(sorter);
    if (!reading) {
      session_.reset();
      stock_taken_at_.reset();
      schedule_ = {};
    }
    return reading;
  }

 private:
  struct Row {
    uint32_t interface;
    std::optional<uint32_t> index;
    Field field;
  };

  static bool changes_slowly(const Rule& rule) {
    return rule.entity || rule.role == Rule::Role::kTransceiver ||
           (rule.role == Rule::Role::kMetric && info_of(rule.metric).unit == MetricInfo::kDecibels);
  }

  Result<> walk(std::span<const uint32_t> column, FieldSorter& sorter,
                const SnmpSession::Visit& visit, size_t rows = kRowsAtATime) {
    if (Clock::now() - began_ > kLongestSnmpReading) {
      return fail("it is too slow: one reading took over {}", format_duration(kLongestSnmpReading));
    }
    const std::vector<uint32_t> oid(column.begin(), column.end());
    const auto silence = [&] {
      return fmt::format("{} gets no usable answer", fmt::join(oid, "."));
    };
    const bool shunned = shunned_until_.contains(oid) && Clock::now() < shunned_until_[oid];
    const auto take = [&](std::span<const uint32_t> row, Field field) {
      // Some agents count the terminator of a C string.
      if (auto* text = std::get_if<std::string>(&field.value))
        text->resize(std::min(text->find('\0'), text->size()));
      visit(row, std::move(field));
    };
    Result<std::string> trouble = shunned ? silence() : session_->walk(column, rows, stop_, take);
    // Some tables take a switch longer than any request waits, though it answers for the rest.
    if (!trouble && !std::ranges::equal(oid, kSysUpTime) &&
        session_->walk(kSysUpTime, 1, stop_, [](auto, const Field&) {})) {
      shunned_until_[oid] = Clock::now() + kShunFor;
      trouble = silence();
    }
    FABRICSCOPE_TRY(trouble);
    if (!trouble->empty()) {
      ++troubles_;
      sorter.complain(std::move(*trouble));
    }
    return {};
  }

  // For neighbours and addresses, whose lack is no problem and must cost no counters.
  bool walk_quietly(std::span<const uint32_t> column, size_t rows,
                    const SnmpSession::Visit& visit) {
    Clock::time_point& shunned_until = shunned_until_[{column.begin(), column.end()}];
    if (Clock::now() < shunned_until || Clock::now() - began_ > kLongestSnmpReading) return false;
    const auto trouble = session_->walk(column, rows, stop_, visit);
    if (!trouble) shunned_until = Clock::now() + kShunFor;
    return trouble && trouble->empty();
  }

  void add_survey(Reading& reading) {
    // A port that has gone down is urgent news, so the survey that it calls for is the next
    // reading's.
    const bool is_due = schedule_.start(began_);
    schedule_.observe(states_of(reading.ports));
    if (!is_due) return;
    if (auto findings = surveyor_.survey(began_, names_))
      reading.surveys.push_back(switch_survey(config_.name, std::move(*findings), reading.ports));
  }

  Result<> walk_rows(size_t rule, FieldSorter& sorter) {
    const bool indexed = rules_[rule].indexed;
    const uint64_t troubles = troubles_;
    rows_[rule].clear();
    FABRICSCOPE_TRY(walk(rules_[rule].oid, sorter, [&](std::span<const uint32_t> row, Field field) {
      if (indexed != (row.size() > 1)) return;
      rows_[rule].push_back(
          {row[0], indexed ? std::optional(row.back()) : std::nullopt, std::move(field)});
    }));
    cut_short_[rule] = troubles_ != troubles;
    return {};
  }

  Result<std::map<uint32_t, Field>> walk_entities(const Rule& rule, FieldSorter& sorter) {
    std::map<uint32_t, Field> fields;
    if (rule.role != Rule::Role::kMetric) {
      FABRICSCOPE_TRY(
          walk(rule.oid, sorter, [&](auto row, const Field& it) { fields[row[0]] = it; }));
      return fields;
    }
    // Light in and light out are rows of one table.
    const auto [table, fresh] = sensors_.try_emplace(rule.oid);
    std::map<uint32_t, Sensor>& sensors = table->second;
    for (uint32_t column = 0; fresh && column < Sensor().size(); ++column) {
      std::vector<uint32_t> oid = rule.oid;
      oid.push_back(column + 1);
      FABRICSCOPE_TRY(walk(oid, sorter, [&](auto row, const Field& it) {
        sensors[row[0]][column] = it.real().value_or(0);
      }));
    }
    for (const auto& [entity, sensor] : sensors) {
      if (const auto dbm = sensor_dbm(sensor)) fields[entity] = {*dbm};
    }
    return fields;
  }

  Result<> list_entities(FieldSorter& sorter) {
    if (std::none_of(rules_.begin(), rules_.end(),
                     [](const Rule& it) { return it.entity.has_value(); })) {
      return {};
    }
    std::map<uint32_t, std::string> descriptions;
    FABRICSCOPE_TRY(walk(kEntPhysicalDescr, sorter,
                         [&](auto row, const Field& it) { descriptions[row[0]] = it.text(); }));
    std::map<std::string_view, uint32_t> interfaces;
    for (const auto& [interface, name] : names_) interfaces.emplace(name, interface);
    sensors_.clear();
    for (size_t rule = 0; rule < rules_.size(); ++rule) {
      const std::optional<NamePattern>& pattern = rules_[rule].entity;
      if (!pattern) continue;
      const auto fields = walk_entities(rules_[rule], sorter);
      FABRICSCOPE_TRY(fields);
      for (const auto& [entity, field] : *fields) {
        NamePattern::Captures named;
        if (pattern->match(descriptions[entity], named) && interfaces.contains(named.port)) {
          rows_[rule].push_back({interfaces.at(named.port), named.index, field});
        }
      }
    }
    return {};
  }

  Result<> take_stock(FieldSorter& sorter) {
    const uint64_t troubles = troubles_;
    rows_.assign(rules_.size(), {});
    cut_short_.assign(rules_.size(), false);
    names_.clear();
    for (size_t rule = 0; rule < rules_.size(); ++rule) {
      if (rules_[rule].role != Rule::Role::kPortName) continue;
      FABRICSCOPE_TRY(walk_rows(rule, sorter));
      for (const Row& it : std::exchange(rows_[rule], {})) {
        if (!it.field.text().empty()) names_.try_emplace(it.interface, it.field.text());
      }
    }
    if (names_.empty()) return fail("it lists no interfaces; check what its SNMP view allows");
    FABRICSCOPE_TRY(list_entities(sorter));
    // One that was cut short is made again, so that its problem lasts as long as its cause.
    stock_taken_at_ = troubles_ == troubles ? std::optional(began_) : std::nullopt;
    return {};
  }

  // Whether a better rule has given every row that this one would.
  bool is_superseded(size_t rule) const {
    const auto precedes = [](const Row& a, const Row& b) {
      return std::tie(a.interface, a.index) < std::tie(b.interface, b.index);
    };
    const Rule& ours = rules_[rule];
    if (ours.role != Rule::Role::kMetric || ours.entity) return false;
    for (size_t earlier = 0; earlier < rule; ++earlier) {
      const Rule& theirs = rules_[earlier];
      if (theirs.metric == ours.metric && theirs.indexed == ours.indexed && !theirs.entity &&
          theirs.index == ours.index && !rows_[earlier].empty() &&
          std::includes(rows_[earlier].begin(), rows_[earlier].end(), rows_[rule].begin(),
                        rows_[rule].end(), precedes)) {
        return true;
      }
    }
    return false;
  }

  // Between stocktakings, a column that had no rows is not asked for, nor one that changes slowly.
  bool is_due(size_t rule, bool taking_stock) const {
    if (rules_[rule].entity) return false;
    return taking_stock || cut_short_[rule] ||
           (!changes_slowly(rules_[rule]) && !rows_[rule].empty());
  }

  Result<std::optional<Duration>> read_uptime(FieldSorter& sorter) {
    std::optional<Duration> uptime;
    const auto take = [&](auto /*row*/, const Field& it) {
      if (const auto ticks = it.whole()) uptime = static_cast<uint32_t>(*ticks) * Duration(10ms);
    };
    FABRICSCOPE_TRY(walk(kSysUpTime, sorter, take, 2));
    return uptime;
  }

  Result<Reading> read_all(FieldSorter& sorter) {
    if (!session_) {
      auto opened = SnmpSession::open(config_, stop_);
      FABRICSCOPE_TRY(opened);
      session_ = std::move(*opened);
    }
    const auto uptime = read_uptime(sorter);
    FABRICSCOPE_TRY(uptime);
    // Interfaces may have other numbers after a restart.
    const bool restarted = *uptime < std::exchange(uptime_, *uptime);
    const bool taking_stock =
        restarted || !stock_taken_at_ || began_ - *stock_taken_at_ >= kStocktakingInterval;
    if (taking_stock) FABRICSCOPE_TRY(take_stock(sorter));

    std::map<uint32_t, PortReading> ports;
    for (const auto& [interface, name] : names_) ports[interface].port = name;
    // Readings differ in length, so rates go by when the octets were walked.
    Clock::time_point counted_at = Clock::now();
    for (size_t rule = 0; rule < rules_.size(); ++rule) {
      const Rule& it = rules_[rule];
      if (it.role == Rule::Role::kPortName) continue;
      if (!taking_stock && is_superseded(rule)) continue;
      if (is_due(rule, taking_stock)) FABRICSCOPE_TRY(walk_rows(rule, sorter));
      if (it.metric == Metric::RX_BYTES && !rows_[rule].empty()) counted_at = Clock::now();
      for (const Row& row : rows_[rule]) {
        const auto port = ports.find(row.interface);
        if (port != ports.end()) sorter.add(rule, row.index, row.field, port->second);
      }
    }
    std::vector<PortReading> all;
    all.reserve(ports.size());
    for (auto& [interface, port] : ports) all.push_back(std::move(port));
    Reading reading = sorter.finish(std::move(all));
    add_survey(reading);
    const auto age = std::chrono::floor<Duration>(Clock::now() - counted_at);
    for (PortReading& port : reading.ports) port.age = age;
    reading.uptime = uptime_;
    return reading;
  }

  SwitchConfig config_;
  const std::vector<Rule>& rules_;
  SnmpSurveyor surveyor_;
  SurveySchedule schedule_;
  std::unique_ptr<SnmpSession> session_;
  std::stop_token stop_;
  Clock::time_point began_;  // the reading in progress
  std::optional<Clock::time_point> stock_taken_at_;
  std::optional<Duration> uptime_;
  std::map<uint32_t, std::string> names_;                             // by ifIndex
  std::vector<std::vector<Row>> rows_;                                // by rule, as last walked
  std::vector<bool> cut_short_;                                       // by rule: its last walk was
  std::map<std::vector<uint32_t>, Clock::time_point> shunned_until_;  // by column
  uint64_t troubles_ = 0;                                             // walks that were cut short
  std::map<std::vector<uint32_t>, std::map<uint32_t, Sensor>> sensors_;  // by table and entity
};

}  // namespace

std::unique_ptr<Source> make_snmp_source(SwitchConfig config) {
  return std::make_unique<SnmpSource>(std::move(config));
}

}  // namespace fabricscope::agent
