#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace prometheus {
struct MetricFamily;
}

namespace fabricscope {

// One scrape. The logic keeps plain counts, and a daemon states them here when Prometheus asks, so
// the series of a NIC or an incident that is gone vanish with it.
class Scrape {
 public:
  using Labels = std::map<std::string, std::string>;

  Scrape();
  ~Scrape();

  // `name` follows "fabricscope_".
  void counter(const std::string& name, const char* help, uint64_t value,
               const Labels& labels = {});
  void gauge(const std::string& name, const char* help, double value, const Labels& labels = {});

  std::string text() const;

 private:
  prometheus::MetricFamily& add(const std::string& name, const char* help, const Labels& labels);

  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace fabricscope
