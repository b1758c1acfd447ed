#include "common/daemon/metrics.h"

#include <algorithm>

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

namespace fabricscope {

Scrape::Scrape() = default;
Scrape::~Scrape() = default;

prometheus::MetricFamily& Scrape::add(const std::string& name, const char* help,
                                      const Labels& labels) {
  const std::string full_name = "fabricscope_" + name;
  auto family = std::find_if(families_.begin(), families_.end(),
                             [&](const auto& known) { return known.name == full_name; });
  if (family == families_.end()) family = families_.insert(family, {full_name, help});
  prometheus::ClientMetric& metric = family->metric.emplace_back();
  for (const auto& [key, value] : labels) metric.label.push_back({key, value});
  return *family;
}

void Scrape::counter(const std::string& name, const char* help, uint64_t value,
                     const Labels& labels) {
  prometheus::MetricFamily& family = add(name, help, labels);
  family.type = prometheus::MetricType::Counter;
  family.metric.back().counter.value = static_cast<double>(value);
}

void Scrape::gauge(const std::string& name, const char* help, double value, const Labels& labels) {
  prometheus::MetricFamily& family = add(name, help, labels);
  family.type = prometheus::MetricType::Gauge;
  family.metric.back().gauge.value = value;
}

std::string Scrape::text() const { return prometheus::TextSerializer().Serialize(families_); }

}  // namespace fabricscope
