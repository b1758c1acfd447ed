#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/evidence/evidence.h"
#include "proto/analyzer.pb.h"

namespace fabricscope::analyzer {

// A detector's view of one fault at one moment. The tracker makes incidents out of these.
struct Finding {
  // Kind, severity, summary, advice, suspects, evidence and what is ruled out.
  api::Incident description;
  Interval seen;
  // The cables or devices under suspicion. Findings that share one are the same fault.
  std::vector<std::string> subjects;
  // The cables of those devices, so that a link's incident can grow into its switch's.
  std::vector<std::string> covers;
  // How long it must keep being found before an incident opens.
  Duration confirm_for{};

  void add_suspect(const std::string& type, const std::string& name, double confidence);
  void add_evidence(const std::string& type, const std::string& text,
                    std::optional<Tally> tally = std::nullopt);
  void rule_out(const std::string& type, const std::string& name, const std::string& reason);
};

class Detector {
 public:
  virtual ~Detector() = default;

  // Stored with its incidents, so it never changes.
  virtual const char* name() const = 0;
  // The faults that are current. Called once for each tick of the log.
  virtual std::vector<Finding> detect(const Evidence& evidence) = 0;
  // Lets a finding keep what its open incident knew and the window has forgotten.
  virtual void revise(const api::Incident& open, Finding& finding) const = 0;
  // Called after `detect` for an incident that it did not find again. Returns why the fault is
  // known to be over. That a fault is no longer seen is not such a reason.
  virtual std::optional<std::string> recovered(const Evidence& evidence,
                                               stored::Tracked& tracked) const = 0;
};

// Every detector, with its default options.
std::vector<std::unique_ptr<Detector>> make_detectors();

}  // namespace fabricscope::analyzer
