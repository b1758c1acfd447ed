#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/evidence/evidence.h"
#include "analyzer/localize/component.h"
#include "proto/analyzer.pb.h"

namespace fabricscope::analyzer {

// A detector's view of one fault at one moment. The tracker makes incidents out of these.
struct Finding {
  // Kind, base severity, summary, advice, suspects, evidence and what is ruled out.
  api::Incident description;
  Interval seen;
  // The cables or devices under suspicion. Findings that share one are the same fault.
  std::vector<std::string> subjects;
  // The cables of those devices, so that a link's incident can grow into its switch's.
  std::vector<std::string> covers;
  // How long it must keep being found before an incident opens.
  Duration confirm_for{};
  // Its summary holds no running figure, so that any change in it belongs on the timeline.
  bool summary_is_steady = false;
  // Kept for the detector's `recovered`.
  double latency_level_us = 0;
  std::map<std::string, stored::PortBest> bests;
  std::vector<stored::Gauge> gauges;
  std::map<std::string, double> usual_transfers_s;

  void describe(const char* kind, const char* severity, std::string summary, std::string advice);
  // Also makes it a subject, and if it is the first and a device, covers its cables.
  void add_suspect(const Topology& topology, const Component& component, double confidence);

  void add_suspect(const std::string& type, const std::string& name, double confidence);
  void add_evidence(const std::string& type, const std::string& text,
                    std::optional<Tally> tally = std::nullopt);
  void add_gauge(const Topology& topology, PortId port, Metric::Id metric);
  void rule_out(const std::string& type, const std::string& name, const std::string& reason);
};

// Made from the evidence alone, so that reading it again gives the same ids.
std::string incident_id(std::string_view facts);

// As incidents give it: with four decimals, and never certain.
double stated_confidence(double confidence);

// Where probes place it, which for a NIC under a stand-in may be one direction of its link. Nothing
// if it has left the topology.
std::optional<Component> place_of(const Topology& topology, const api::Suspect& suspect);
std::optional<Component> first_suspect(const Topology& topology, const api::Incident& incident);

bool is_on_a_link(const api::Suspect& suspect);
bool has_evidence(const api::Incident& incident, std::string_view type);
void remove_notes(api::Incident& incident, std::initializer_list<std::string_view> types);
// Says, as its last evidence, why an incident that is no longer seen stays open.
void note_unproven_recovery(api::Incident& incident, const std::string& text);

// How the reason begins when an incident is resolved into another, whose id follows.
inline constexpr std::string_view kPartOf = "it is part of ";

// Probes and counters see one fault at different paces. Its incident stays with the detector that
// has it until that one is this far behind.
inline constexpr Duration kHandOverAfter = 30s;
// Whether the incident tells so little that any other finding in its place is worth more.
bool gives_way(const stored::Tracked& open);

// Its kind, or for a collision that of the queue which it explains: latency or congestion.
std::string_view symptom_kind(const api::Incident& incident);

// A finding or an incident, as something that a wider one may explain.
struct Symptom {
  std::string_view kind;
  Time since;
};
Symptom symptom_of(const api::Incident& incident);

// All that the tracker holds.
struct Memory {
  std::vector<stored::Tracked> tracked;
  // Resolved, but so lately that the evidence still holds what they explain.
  std::vector<stored::Tracked> ended;

  // The first subject of each of one detector's open incidents.
  std::set<std::string> open_subjects(std::string_view detector) const;
};

class JobFabric;
class LossSearch;

class Detector {
 public:
  // Detectors of one family see different sides of the same faults, and hand an incident on.
  enum class Family : uint8_t { kFabric, kAgent, kMtu, kSettings, kCabling, kJobs };

  virtual ~Detector() = default;

  // Stored with its incidents, so it never changes.
  virtual const char* name() const = 0;
  virtual Family family() const { return Family::kFabric; }
  // Whether its suspects are only a region, in which another detector may name any one.
  virtual bool only_narrows() const { return false; }
  // Whether its suspect settles which of another detector's is meant.
  virtual bool is_exact() const { return false; }
  // Whether a fault of its own that began at `since` explains a symptom on something that it
  // covers.
  virtual bool accounts_for(Time /*since*/, const Symptom& symptom) const {
    return symptom.kind != "degraded_port" && symptom.kind != "pfc_storm";
  }
  // Called before `detect`.
  virtual void recall(const Evidence& /*evidence*/, const Memory& /*memory*/) {}
  // The faults that are current. Called once for each tick of the log.
  virtual std::vector<Finding> detect(const Evidence& evidence) = 0;
  // Whether a finding that is related to an open incident is that incident's fault, and not one to
  // be followed on its own. It is `confirmed` if it has lasted long enough to open an incident.
  virtual bool continues(const Evidence& /*evidence*/, const stored::Tracked& /*open*/,
                         const Finding& /*finding*/, bool /*confirmed*/) const {
    return true;
  }
  // Called before a finding updates an open incident, which may be another detector's. It lets the
  // finding keep what the incident knew and the window has forgotten. Returns false if the incident
  // is better left as it is.
  virtual bool revise(const Evidence& /*evidence*/, const stored::Tracked& /*open*/,
                      Finding& /*finding*/) const {
    return true;
  }
  // Called after `detect` for an incident that it did not find again. Returns why the fault is
  // known to be over. That a fault is no longer seen is not such a reason.
  virtual std::optional<std::string> recovered(const Evidence& evidence,
                                               stored::Tracked& tracked) const = 0;
};

// Every detector, with its default options. Where two of a family find the same subject, the
// earlier knows the cause and the later only a symptom.
std::vector<std::unique_ptr<Detector>> make_detectors(std::shared_ptr<LossSearch> loss_search,
                                                      std::shared_ptr<const JobFabric> job_fabric);

}  // namespace fabricscope::analyzer
