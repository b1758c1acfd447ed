// What people type: every reader here gets the whole input.

#include <algorithm>

#include "agent/counters/name_pattern.h"
#include "agent/jobs/file_pattern.h"
#include "agent/labels.h"
#include "agent/nics/inventory.h"
#include "agent/surveys/findings.h"
#include "agent/switches/switch_config.h"
#include "common/base/nearest.h"
#include "common/base/text.h"
#include "common/fabric/naming.h"
#include "common/fabric/topology.h"
#include "common/formats/host_list.h"
#include "common/formats/time_text.h"
#include "common/http/url.h"
#include "common/http/url_list.h"
#include "common/security/tokens.h"
#include "proto/agent.pb.h"
#include "tests/fuzz/targets.h"

namespace fabricscope::fuzz {
namespace {

void try_host_list(std::string_view text, Reached& reached) {
  auto hosts = expand_host_list(text);
  if (!accepted(hosts, "host list", reached)) return;
  require(!hosts->empty() && hosts->size() <= kMostListedHosts, "a list's size is bounded");
  // Each of the longest would take the time of a thousand inputs.
  if (hosts->size() > 500) return;
  std::ranges::sort(*hosts);
  require(std::ranges::adjacent_find(*hosts) == hosts->end(), "a host is listed once");
  const std::string compressed = compress_host_list(*hosts);
  auto again = expand_host_list(compressed);
  require(again.has_value(), "a compressed list expands", compressed);
  std::ranges::sort(*again);
  require(*again == *hosts, "compressing a list keeps its hosts", compressed);
}

// A zone can take a time out of the years that have four digits.
bool has_usual_year(Time time) {
  using std::chrono::sys_days;
  using std::chrono::year;
  return time >= sys_days(year(1000) / 1 / 1) && time < sys_days(year(10'000) / 1 / 1);
}

void try_times(std::string_view text, Reached& reached) {
  if (const auto time = parse_time(text, kNow); accepted(time, "time", reached)) {
    const std::string shown = format_time(*time);
    const auto again = parse_time(shown, kNow);
    require(!has_usual_year(*time) || (again && std::chrono::abs(*again - *time) < 1s),
            "a time reads as it is shown", shown);
  }
  if (const auto length = parse_duration(text); accepted(length, "duration", reached)) {
    require(parse_time(text, kNow).value_or(Time()) == kNow - *length, "an age is a duration");
    const auto again = parse_duration(format_duration(*length));
    require(again && *again <= *length && *length - *again < 1h, "a duration is shown to the hour");
  }
}

void try_addresses(std::string_view text, Reached& reached) {
  if (const auto address = IpAddress::parse(text)) {
    reached.insert("address");
    require(IpAddress::parse(address->text()) == address, "an address reads as it is shown");
  }
  if (const auto it = http::ListenAddress::parse(text); accepted(it, "listen address", reached)) {
    const auto again = http::ListenAddress::parse(it->text());
    require(again && again->address == it->address && again->port == it->port,
            "a listening address reads as it is shown", it->text());
  }
  if (const auto url = http::Url::parse(text); accepted(url, "url", reached)) {
    const auto again = http::Url::parse(url->text());
    require(again && again->host == url->host && again->port == url->port,
            "a URL reads as it is shown", url->text());
    require(url->host.find_first_of(std::string("\r\n \0", 4)) == std::string::npos,
            "a URL's host cannot end a header", url->host);
  }
  if (const auto urls = http::parse_urls(text)) require(!urls->empty(), "a list has a URL");
  if (http::Target::parse(text)) reached.insert("request target");
  const auto target = http::Target::parse("/x?q=" + http::percent_encode(text));
  require(target && target->query.size() == 1 && target->query.at("q") == text,
          "escaped text stays one value");
}

void try_names(std::string_view text) {
  const std::string shown = printable(text);
  require(printable(shown) == shown, "printable text stays as it is");
  require(std::ranges::none_of(shown, [](unsigned char it) { return it < ' ' || it == 0x7f; }),
          "printable text has no control character");
  wire::Registration message;
  message.set_agent(shown);
  if (!device_name_problem(text)) message.add_switches(std::string(text));
  if (!port_name_problem(text)) message.add_nics()->set_port(std::string(text));
  require_sendable(message);
  require(text.starts_with(name_before_domain(text)), "a domain is at the end of a name");
  words_in_name(stem_of_name(text));
  names_management_port(port_key(text), true);
  nearest_names(text.substr(0, 64), {"gpu-01", "leaf-0"});
  const std::string mac = agent::mac_text(text);
  require(mac.empty() || agent::mac_text(mac) == mac, "a MAC address has one spelling", mac);
}

// The pattern is the first line, and the name is the rest.
void try_patterns(std::string_view text, Reached& reached) {
  const std::string_view first = text.substr(0, text.find('\n'));
  const std::string_view name = text.substr(std::min(text.size(), first.size() + 1));
  accepted(agent::FilePattern::check(std::string(first)), "file pattern", reached);
  const auto pattern = agent::NamePattern::parse(first);
  agent::NamePattern::Captures captures;
  if (!pattern || !pattern->match(name, captures)) return;
  reached.insert("name pattern");
  std::string stem;
  agent::NamePattern::write_stem(name, stem);
  require(!pattern->is_fixed_but_for_digits() || stem == pattern->stem(),
          "a name has the stem of the pattern that it matches", stem);
}

void try_small_files(std::string_view text, Reached& reached) {
  const std::filesystem::path path = write_scratch("text", text);
  const auto tokens = security::read_tokens(path);
  if (tokens && !tokens->empty()) {
    reached.insert("tokens");
    const security::Token& first = tokens->front();
    require(security::find_token(*tokens, first.secret) != nullptr, "a token is found");
    const auto again = security::read_tokens(write_scratch("token", first.line()));
    require(!has_usual_year(first.until.value_or(kNow)) ||
                (again && again->size() == 1 && again->front().line() == first.line()),
            "a token reads as it is written", first.line());
  }
  wire::Registration message;
  std::vector<std::string> labels;
  if (accepted(agent::read_labels(path, labels), "labels", reached))
    message.mutable_labels()->Assign(labels.begin(), labels.end());
  require_sendable(message);
  accepted(agent::read_secret(path), "secret", reached);
  accepted(agent::read_m_key(path), "m_key", reached);
  agent::read_nccl_settings(path);
  if (agent::parse_partition_key(text)) reached.insert("partition key");
}

}  // namespace

Reached fuzz_text(std::string_view input) {
  Reached reached;
  try_host_list(input, reached);
  try_times(input, reached);
  try_addresses(input, reached);
  try_names(input);
  try_patterns(input, reached);
  try_small_files(input, reached);
  return reached;
}

}  // namespace fabricscope::fuzz
