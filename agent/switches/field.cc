#include "agent/switches/field.h"

#include <algorithm>
#include <cmath>

#include <boost/algorithm/string/predicate.hpp>

#include "agent/counters/transceiver.h"
#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

constexpr double kLargestExactDouble = 0x1p53;
constexpr size_t kLongestQuotedField = 40;

// The ways that switches have of saying that they do not know.
bool is_placeholder(const Field& field) {
  const auto* text = std::get_if<std::string>(&field.value);
  return text != nullptr && (text->empty() || *text == "N/A" || text->ends_with("UNKNOWN"));
}

// "openconfig-if-ethernet:SPEED_400GB" or "SPEED_2500MB"
std::optional<double> named_speed(std::string_view text) {
  const size_t start = text.rfind('_') + 1;
  if (!text.ends_with("GB") && !text.ends_with("MB")) return std::nullopt;
  const auto number = parse_number<double>(text.substr(start, text.size() - 2 - start));
  return number && text.ends_with("MB") ? *number / 1e3 : number;
}

std::optional<double> level_of(const Rule& rule, const Field& field) {
  if (!rule.true_if.empty()) {
    // An identity may carry its module's name.
    const std::string text = field.text();
    const std::string_view word = std::string_view(text).substr(text.rfind(':') + 1);
    return std::any_of(rule.true_if.begin(), rule.true_if.end(),
                       [&](const std::string& it) { return boost::iequals(it, word); });
  }
  const auto real = field.real();
  if (!real) return rule.metric == Metric::SPEED_GBPS ? named_speed(field.text()) : std::nullopt;
  const bool light = info_of(rule.metric).unit == MetricInfo::kDecibels;
  return light ? std::max(*real * rule.scale, kDarkDbm) : *real * rule.scale;
}

// Returns whether the field made sense.
bool add_metric(const Rule& rule, uint32_t origin, MetricKey key, const Field& field,
                PortReading& port) {
  if (is_count(rule.metric)) {
    const auto count = field.whole();
    if (count)
      port.add_count(key, *count, {0, field.wraps, static_cast<uint32_t>(rule.scale), origin});
    return count.has_value();
  }
  const auto level = level_of(rule, field);
  const bool unknown_if_zero =
      rule.metric == Metric::SPEED_GBPS || rule.metric == Metric::MTU_BYTES;
  if (level && (*level > 0 || !unknown_if_zero)) port.add_level(key, *level);
  return level.has_value();
}

}  // namespace

std::optional<uint64_t> Field::whole() const {
  if (const auto* number = std::get_if<uint64_t>(&value)) return *number;
  if (const auto* text = std::get_if<std::string>(&value))
    return parse_number<uint64_t>(trim(*text));
  const double number = std::get<double>(value);
  if (number < 0 || number >= kLargestExactDouble || number != std::floor(number))
    return std::nullopt;
  return static_cast<uint64_t>(number);
}

std::optional<double> Field::real() const {
  if (const auto* number = std::get_if<uint64_t>(&value)) return static_cast<double>(*number);
  if (const auto* text = std::get_if<std::string>(&value)) return parse_number<double>(trim(*text));
  return std::get<double>(value);
}

std::string Field::text() const {
  return std::visit([](const auto& it) { return fmt::format("{}", it); }, value);
}

void FieldSorter::add(size_t rule, std::optional<uint32_t> index, const Field& field,
                      PortReading& port) {
  const Rule& it = profile_.rules[rule];
  if (is_placeholder(field)) return;
  if (it.role == Rule::Role::kTransceiver && port.facts.transceiver().empty()) {
    port.facts.set_transceiver(serial_number(field.text()));
  } else if (it.role == Rule::Role::kClearedAt) {
    port.cleared = field.whole().value_or(0);
  } else if (it.role == Rule::Role::kChangedAt && field.real()) {
    port.changed_at_s = field.real().value_or(0) * it.scale;
  }
  if (it.role != Rule::Role::kMetric) return;
  if (index && *index - it.first_index > MetricKey::kMostIndex) return;
  const MetricKey key(it.metric, index ? static_cast<uint8_t>(*index - it.first_index) : it.index);
  if (!add_metric(it, static_cast<uint32_t>(rule), key, field, port)) {
    complain(fmt::format("{} of {} is '{}'", name_of(it.metric), port.port,
                         field.text().substr(0, kLongestQuotedField)));
  }
}

void FieldSorter::complain(std::string problem) {
  if (reading_.errors++ == 0) reading_.problem = std::move(problem);
}

Reading FieldSorter::finish(std::vector<PortReading> ports) {
  std::erase_if(ports,
                [](const PortReading& it) { return it.counts.empty() && it.levels.empty(); });
  for (PortReading& port : ports) {
    // A port that is down still states a speed, which means nothing.
    if (port.level(Metric::UP) != 0) continue;
    std::erase_if(port.levels, [](const Level& it) { return it.key == Metric::SPEED_GBPS; });
  }
  reading_.ports = std::move(ports);
  return std::exchange(reading_, {});
}

}  // namespace fabricscope::agent
