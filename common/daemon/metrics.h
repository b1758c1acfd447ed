#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace fabricscope {

// One scrape. The logic keeps plain counts, and a daemon states them here when Prometheus asks, so
// the series of a NIC or an incident that is gone vanish with it. It writes the text itself,
// because client libraries pass counters through doubles, which lose counts past 2^53.
class Scrape {
 public:
  // Values may be any text.
  class Labels {
   public:
    Labels() = default;
    Labels(std::initializer_list<std::pair<const char*, std::string_view>> labels);

    Labels& add(const char* name, std::string_view value);
    const std::string& text() const { return text_; }

   private:
    std::string text_;
  };

  // `name` follows "fabricscope_".
  void counter(const std::string& name, const char* help, uint64_t value,
               const Labels& labels = Labels());
  // A counter of time, which is shown in seconds to the last digit.
  void seconds_counter(const std::string& name, const char* help, uint64_t microseconds,
                       const Labels& labels = Labels());
  void gauge(const std::string& name, const char* help, double value,
             const Labels& labels = Labels());
  // For a number that may be either.
  void untyped(const std::string& name, const char* help, uint64_t value, const Labels& labels);

  std::string text() const;

 private:
  template <class Value>
  void add(const std::string& name, const char* type, const char* help, Value value,
           const Labels& labels);

  std::map<std::string, std::string> families_;
};

}  // namespace fabricscope
