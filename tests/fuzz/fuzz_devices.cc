// What the kernel, transceivers and switches answer. The first byte chooses among them, and each
// reading then goes through a ledger to a report, which the collector must take.

#include <algorithm>
#include <cmath>

#include "agent/counters/ethtool.h"
#include "agent/counters/ledger.h"
#include "agent/counters/transceiver.h"
#include "agent/jobs/queue_pairs.h"
#include "agent/surveys/gnmi_surveyor.h"
#include "agent/surveys/snmp_surveyor.h"
#include "agent/switches/gnmi_tree.h"
#include "collector/collector.h"
#include "common/base/text.h"
#include "tests/fuzz/targets.h"

namespace fabricscope::fuzz {
namespace {

using agent::PortReading;
using agent::Reading;

// Takes one device's readings, ten seconds apart.
class Books {
 public:
  Books(std::string reader, Reached& reached) : reader_(std::move(reader)), reached_(reached) {}

  void add(Reading reading) {
    for (const PortReading& port : reading.ports) {
      if (!port.counts.empty() || !port.levels.empty()) reached_.insert(reader_);
      for (const agent::Level& it : port.levels)
        require(std::isfinite(it.value), "a level is a number", reader_);
    }
    auto news = ledger_.add(now_ += 10s, std::move(reading));
    if (!news) return;
    wire::ReportBatch batch;
    wire::Report& report = *batch.add_reports();
    report.set_agent("poller");
    report.set_epoch(1);
    report.set_sequence(1);
    *report.add_counters() = std::move(news->report);
    require_sendable(batch);
    const auto problem = collector::batch_problem(batch);
    require(!problem, "the collector takes a device's counters", problem.value_or(""));
  }

  void add(PortReading port) {
    port.port = "eth0";
    add(Reading{.ports = {std::move(port)}});
  }

 private:
  std::string reader_;
  Reached& reached_;
  agent::Ledger ledger_{"leaf-0", "fuzz"};
  Time now_ = kNow;
};

std::shared_ptr<const agent::Profile> built_in_profile(const std::string& name) {
  static const agent::Profiles profiles;
  std::shared_ptr<const agent::Profile> found;
  const auto read = read_yaml("name: " + name, "profile", [&](const YamlValue& root) {
    found = profiles.named(root.at("name"));
  });
  require(read.has_value(), "a profile is built in", name);
  return found;
}

void check_survey(std::optional<agent::Findings> findings, const char* reader, Reached& reached) {
  if (!findings) return;
  const std::array<PortReading, 2> ports = {{{.port = "swp1"}, {.port = "Ethernet0"}}};
  const wire::Survey survey = agent::switch_survey("leaf-0", std::move(*findings), ports);
  require_sendable(survey);
  if (!survey.ports().empty()) reached.insert(reader);
}

void try_netlink(std::string_view rest, Reached& reached) {
  // A reply is aligned, and this copy has nothing after it.
  const std::vector<char> copy(rest.begin(), rest.end());
  const std::string_view reply(copy.data(), copy.size());
  PortReading port;
  agent::add_fec(reply, port);
  agent::add_pfc(reply, port);
  Books("netlink", reached).add(std::move(port));
  if (!agent::parse_connected_queue_pairs(reply).empty()) reached.insert("queue pairs");
  const std::vector<std::string_view> names = {reply.substr(0, 32)};
  if (!agent::translate_statistics(names).empty()) reached.insert("statistics");
}

// The pages are in the order in which they are asked for.
void try_transceiver(Script script, Reached& reached) {
  const auto read = [&](agent::ModulePage /*page*/) -> std::optional<agent::ModuleBytes> {
    agent::ModuleBytes page{};
    const std::string_view bytes = script.take(page.size());
    if (bytes.size() < page.size()) return std::nullopt;
    std::ranges::copy(bytes, page.begin());
    return page;
  };
  PortReading port;
  agent::read_transceiver(read, port);
  Books("transceiver", reached).add(std::move(port));
}

// "name/name=key/name|JSON", with "-" for the JSON of a removal.
void add_update(std::string_view line, gnmi::Notification& notification) {
  const size_t bar = std::min(line.find('|'), line.size());
  const std::string_view json = line.substr(std::min(bar + 1, line.size()));
  gnmi::Update* update = json == "-" ? nullptr : notification.add_update();
  gnmi::Path& path = update != nullptr ? *update->mutable_path() : *notification.add_removed();
  if (update != nullptr) update->mutable_val()->set_json_ietf_val(std::string(json));
  for (std::string_view rest = line.substr(0, bar); !rest.empty();) {
    const std::string element = printable(rest.substr(0, rest.find('/')));
    rest.remove_prefix(std::min(rest.find('/'), rest.size() - 1) + 1);
    const size_t equals = element.find('=');
    gnmi::PathElem& added = *path.add_elem();
    added.set_name(element.substr(0, equals));
    if (equals != std::string::npos) (*added.mutable_key())["name"] = element.substr(equals + 1);
  }
}

// Each file is a notification: lines as for `add_update`, and after a zero byte a script of edits.
gnmi::SubscribeResponse gnmi_message(std::string_view file) {
  gnmi::SubscribeResponse response;
  const size_t zero = std::min(file.find('\0'), file.size());
  for (std::string_view rest = file.substr(0, zero); !rest.empty();) {
    add_update(rest.substr(0, rest.find('\n')), *response.mutable_update());
    rest.remove_prefix(std::min(rest.find('\n'), rest.size() - 1) + 1);
  }
  for (Script script(file.substr(zero)); !script.ended();) script.edit(*response.mutable_update());
  return response;
}

void try_gnmi(const std::string& name, std::string_view rest, Reached& reached) {
  const auto profile = built_in_profile(name);
  agent::GnmiTree tree(profile);
  std::vector<size_t> streams;
  const auto open = [&](size_t stream, const agent::Subscription&) { streams.push_back(stream); };
  agent::GnmiSurveyor surveyor(profile, {100, open, [](size_t) {}});
  agent::GnmiTree::Moment now{1h};
  surveyor.begin(now);
  Books books("gnmi " + name, reached);
  for (const std::string_view file : files_in(rest)) {
    const gnmi::SubscribeResponse message = gnmi_message(file);
    tree.apply(now += 1s, 0, message.update());
    books.add(tree.snapshot(now, 30s));
    for (const size_t stream : streams) surveyor.on_message(stream, &message);
  }
  gnmi::SubscribeResponse whole;
  whole.set_sync_response(true);
  for (const size_t stream : streams) surveyor.on_message(stream, &whole);
  check_survey(surveyor.finish(now), "gnmi survey", reached);
}

agent::Field snmp_field(Script& script) {
  const size_t kind = script.below(4);
  if (kind == 0) return {std::string(script.take(script.below(24)))};
  if (kind == 1) return {static_cast<double>(static_cast<int32_t>(script.integer()))};
  if (kind == 2) return {uint64_t{static_cast<uint32_t>(script.integer())}, true};
  return {script.integer()};
}

void try_snmp_values(Script script, Reached& reached) {
  constexpr std::array kProfiles = {"snmp",         "snmp-arista", "snmp-sonic", "snmp-nxos",
                                    "snmp-cumulus", "snmp-onyx",   "snmp-junos"};
  const auto profile = built_in_profile(kProfiles[script.below(kProfiles.size())]);
  Books books("snmp", reached);
  while (!script.ended()) {
    agent::FieldSorter sorter(*profile);
    PortReading port{.port = "swp1"};
    for (size_t rule = script.below(8); rule < profile->rules.size(); rule += 1 + script.below(8)) {
      std::optional<uint32_t> index;
      if (profile->rules[rule].indexed) index = static_cast<uint32_t>(script.integer());
      sorter.add(rule, index, snmp_field(script), port);
    }
    books.add(sorter.finish({std::move(port)}));
  }
}

void try_snmp_tables(Script script, Reached& reached) {
  const auto walk = [&](std::span<const uint32_t> /*column*/, size_t /*rows*/,
                        const agent::SnmpSession::Visit& visit) {
    for (size_t rows = script.below(4); rows > 0; --rows) {
      std::vector<uint32_t> row(1 + script.below(24));
      for (uint32_t& it : row) it = static_cast<uint32_t>(script.integer());
      visit(row, snmp_field(script));
    }
    return true;
  };
  check_survey(agent::SnmpSurveyor(walk).survey(agent::SurveySchedule::Moment(1h),
                                                {{1, "swp1"}, {2, "Ethernet0"}}),
               "snmp survey", reached);
}

}  // namespace

Reached fuzz_devices(std::string_view input) {
  Reached reached;
  Script script(input);
  const uint8_t kind = script.byte();
  const std::string_view rest = script.take(input.size());
  if (kind == 'n') try_netlink(rest, reached);
  if (kind == 't') try_transceiver(Script(rest), reached);
  if (kind == 'o') try_gnmi("openconfig", rest, reached);
  if (kind == 's') try_gnmi("sonic", rest, reached);
  if (kind == 'v') try_snmp_values(Script(rest), reached);
  if (kind == 'l') try_snmp_tables(Script(rest), reached);
  return reached;
}

}  // namespace fabricscope::fuzz
