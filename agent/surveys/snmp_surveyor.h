#pragma once

#include <functional>
#include <map>

#include "agent/surveys/findings.h"
#include "agent/surveys/schedule.h"
#include "agent/switches/snmp_session.h"

namespace fabricscope::agent {

// A switch's neighbours from LLDP-MIB, and its addresses from IP-MIB.
class SnmpSurveyor {
 public:
  // Returns whether it got to the end of the column.
  using Walk = std::function<bool(std::span<const uint32_t> column, size_t rows_at_a_time,
                                  const SnmpSession::Visit& visit)>;
  using Names = std::map<uint32_t, std::string>;  // by ifIndex

  explicit SnmpSurveyor(Walk walk) : walk_(std::move(walk)) {}

  // Nothing if a table could be read only in part.
  std::optional<Findings> survey(SurveySchedule::Moment now, const Names& names);

 private:
  using Column = std::map<uint32_t, std::string>;
  using Heard = std::map<std::pair<uint32_t, uint32_t>, LldpNeighbor>;  // by local port and index

  // What changes only with a switch's configuration.
  struct Identities {
    SurveySchedule::Moment read_at;
    Names names;
    std::map<uint32_t, std::set<std::string>> aliases;  // by ifIndex
    // By LLDP's number for a port: its ifIndex, if that can be told.
    std::map<uint32_t, std::optional<uint32_t>> local_ports;
  };

  bool read_column(const std::vector<uint32_t>& oid, Column& column);
  bool read_identities(SurveySchedule::Moment now, const Names& names);
  bool read_heard(Heard& heard);
  bool add_neighbours(SurveySchedule::Moment now, const Names& names, Findings& findings);
  bool add_addresses(SurveySchedule::Moment now, const Names& names, Findings& findings);

  Walk walk_;
  Identities identities_;
  SurveyTable neighbours_;
  SurveyTable addresses_;
};

}  // namespace fabricscope::agent
