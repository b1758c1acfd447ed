#include "agent/switches/subnet_source.h"

#include <algorithm>

#include "agent/switches/sources.h"
#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

// One may have lost a datagram or two. So many are behind a link that has failed.
constexpr size_t kSilentSwitchesOfAFailure = 3;

}  // namespace

Result<Reading> SubnetSource::read(const std::stop_token& stop) {
  if (phase_ == Phase::kWatching && Clock::now() >= sweep_at_) phase_ = Phase::kSweeping;
  if (phase_ != Phase::kReadingTables) check_tables(stop);
  const bool has_news = phase_ != Phase::kWatching || Clock::now() >= repeat_at_;
  if (phase_ == Phase::kSweeping && Clock::now() >= rested_at_) {
    if (const auto swept = sweep(); !swept) {
      if (switches_.empty()) return fail(swept.error());
      // A failure carries no surveys, and the collector has tables to be taken back.
      rerouted_ = true;
      Reading last = report(true);
      last.problem = swept.error().message;
      switches_.clear();
      return last;
    }
  }
  if (phase_ == Phase::kReadingTables) read_tables(stop);
  if (has_news) repeat_at_ = Clock::now() + options_.repeat_interval;
  return report(has_news);
}

Result<> SubnetSource::sweep() {
  const auto started = Clock::now();
  const auto nodes = port_->sweep();
  FABRICSCOPE_TRY(nodes);
  SurveyedSubnet subnet = survey_subnet(*nodes);
  if (subnet.switches.empty()) {
    return fail(
        "the sweep found no switch; check that the local port's link is up, and give m_key_file if "
        "the subnet has an M_Key");
  }
  std::map<uint64_t, TableReader> tables;
  for (Switch& it : std::exchange(switches_, {})) tables.emplace(it.guid, std::move(it.table));
  switches_.reserve(subnet.switches.size());
  for (SurveyedSubnet::Switch& it : subnet.switches) {
    const SubnetNode& node = (*nodes)[it.node];
    TableReader& table = tables.try_emplace(node.guid, *port_, adaptive_).first->second;
    table.set_node(node);
    switches_.push_back({node.guid, std::move(it.survey), std::move(table)});
  }
  gaps_ = std::move(subnet.gaps);
  rested_at_ = Clock::now() + (Clock::now() - started) * options_.rest_factor;
  tables_read_ = 0;
  phase_ = Phase::kReadingTables;
  return {};
}

void SubnetSource::read_tables(const std::stop_token& stop) {
  const auto until = Clock::now() + options_.table_time;
  while (tables_read_ < switches_.size()) {
    rerouted_ |= switches_[tables_read_++].table.read() == TableReader::Change::kRoutes;
    if (stop.stop_requested() || Clock::now() >= until) break;
  }
  if (tables_read_ < switches_.size()) return;
  phase_ = Phase::kWatching;
  sweep_at_ = Clock::now() + options_.sweep_interval;
  rerouted_ = false;
  // The subnet manager may have been at work meanwhile.
  check_tables(stop);
}

void SubnetSource::check_tables(const std::stop_token& stop) {
  size_t silent = 0;
  for (Switch& it : switches_) {
    if (rerouted_ || stop.stop_requested()) return;
    const TableReader::Change change =
        it.table.check(std::max<size_t>(options_.checked_blocks / switches_.size(), 1));
    if (change == TableReader::Change::kNone) continue;
    phase_ = Phase::kSweeping;
    silent += it.table.unanswered() ? 1 : 0;
    rerouted_ = change == TableReader::Change::kRoutes || silent >= kSilentSwitchesOfAFailure;
  }
}

Reading SubnetSource::report(bool with_surveys) const {
  Reading reading;
  std::vector<std::string> gaps = gaps_;
  for (const Switch& it : switches_) {
    if (it.table.unanswered()) gaps.push_back("the forwarding table of " + it.survey.device());
    if (!with_surveys) continue;
    wire::Survey& survey = reading.surveys.emplace_back(it.survey);
    auto forwarding = it.table.forwarding();
    if (forwarding && (!rerouted_ || forwarding->adaptive()))
      *survey.mutable_forwarding() = std::move(*forwarding);
  }
  if (!gaps.empty()) reading.problem = "the sweep got no answer about " + list_of(gaps);
  return reading;
}

std::unique_ptr<Source> make_subnet_source(const SwitchConfig& config) {
  return std::make_unique<SubnetSource>(
      MadPort::at(config.local_device, config.local_port, config.m_key_file),
      config.adaptive_routing);
}

}  // namespace fabricscope::agent
