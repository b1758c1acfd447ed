#include "common/daemon/metrics.h"

#include <iterator>

#include <fmt/format.h>

#include "common/base/text.h"

namespace fabricscope {

Scrape::Labels::Labels(std::initializer_list<std::pair<const char*, std::string_view>> labels) {
  for (const auto& [name, value] : labels) add(name, value);
}

Scrape::Labels& Scrape::Labels::add(const char* name, std::string_view value) {
  if (!text_.empty()) text_ += ',';
  text_.append(name).append("=\"");
  for (const char c : printable(value)) {
    if (c == '"' || c == '\\') text_ += '\\';
    text_ += c;
  }
  text_ += '"';
  return *this;
}

template <class Value>
void Scrape::add(const std::string& name, const char* type, const char* help, Value value,
                 const Labels& labels) {
  std::string& text = families_[name];
  if (text.empty()) {
    text =
        fmt::format("# HELP fabricscope_{0} {1}\n# TYPE fabricscope_{0} {2}\n", name, help, type);
  }
  text.append("fabricscope_").append(name);
  if (!labels.text().empty()) text.append("{").append(labels.text()).append("}");
  fmt::format_to(std::back_inserter(text), " {}\n", value);
}

void Scrape::counter(const std::string& name, const char* help, uint64_t value,
                     const Labels& labels) {
  add(name, "counter", help, value, labels);
}

void Scrape::seconds_counter(const std::string& name, const char* help, uint64_t microseconds,
                             const Labels& labels) {
  constexpr uint64_t kMillion = 1'000'000;
  add(name, "counter", help,
      fmt::format("{}.{:06}", microseconds / kMillion, microseconds % kMillion), labels);
}

void Scrape::gauge(const std::string& name, const char* help, double value, const Labels& labels) {
  add(name, "gauge", help, value, labels);
}

void Scrape::untyped(const std::string& name, const char* help, uint64_t value,
                     const Labels& labels) {
  add(name, "untyped", help, value, labels);
}

std::string Scrape::text() const {
  std::string text;
  for (const auto& [name, family] : families_) text += family;
  return text;
}

}  // namespace fabricscope
