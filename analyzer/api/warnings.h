#pragma once

#include "analyzer/evidence/evidence.h"
#include "proto/api.pb.h"

// What limits the diagnosis. Each cause is one warning, however many hosts share it.
namespace fabricscope::analyzer {

// Gathers the names that share a cause, and keeps the causes in the order that they came.
class Warnings {
 public:
  // `text` has one "{}", for the names.
  void add(const std::string& text, const std::string& name);
  void write_to(api::Status& status) const;

 private:
  struct Names {
    std::vector<std::string> first;
    size_t more = 0;
  };

  std::vector<std::string> order_;
  std::map<std::string, Names> names_;
  size_t left_out_ = 0;
};

// The warnings that take a look at every NIC, flow or port.
class SurveyWarnings {
 public:
  // Of an agent that is reporting. `port` is the topology's.
  void add_nic(const Evidence& evidence, DeviceId host, const wire::Nic& nic,
               std::optional<PortId> port);
  void add_contradicted_trace(PortId sender) { contradicted_.insert(sender); }
  void add_port(const Evidence& evidence, PortId port);
  // `status` must have its counter sources.
  void write_to(const Evidence& evidence, api::Status& status) const;

 private:
  Warnings of_nics_;
  Warnings of_udp_;
  Warnings of_ports_;
  bool has_verbs_ = false;
  std::set<PortId> contradicted_;
};

// Adds them all to a status that is otherwise complete. `surveyed` has those of SurveyWarnings.
void add_warnings(const Evidence& evidence, const api::Status& surveyed, api::Status& status);

}  // namespace fabricscope::analyzer
