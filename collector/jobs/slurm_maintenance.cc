#include <algorithm>
#include <array>
#include <optional>

#include <fmt/format.h>

#include "collector/jobs/maintenance_query.h"
#include "collector/jobs/marked_table.h"
#include "common/formats/host_list.h"

namespace fabricscope::collector {
namespace {

// In the order of the fields. The usual state field shows one flag at most, and hides the others.
enum SinfoColumn { kSinfoNodes, kSinfoState, kSinfoUser, kSinfoReason };
constexpr std::array kSinfoFields = {"NodeList", "StateComplete", "User", "Reason"};

constexpr std::string_view kOwnDrainReason = "fabricscope:";

// How the reasons begin that the daemons of Slurm 22.05 to 26.05 give for a fault, and those of
// LBNL's Node Health Check. slurmd gives its own as root, so the user does not tell them apart.
constexpr std::array kUsualFaultReasons = {"Bad core count",
                                           "batch job complete failure",
                                           "Cannot collect energy data",
                                           "CoreSpec differ",
                                           "Could not unpack gres data",
                                           "Duplicate jobid",
                                           "Epilog error",
                                           "Failed to set node feature",
                                           "gres/",
                                           "Invalid KNL modes",
                                           "Job env setup error",
                                           "Kill task failed",
                                           "Low CPUs",
                                           "Low RealMemory",
                                           "Low socket*core*thread count",
                                           "Low TmpDisk",
                                           "NHC:",
                                           "NO NETWORK ADDRESS FOUND",
                                           "Node unexpectedly rebooted",
                                           "Not responding",
                                           "Prolog error",
                                           "Prolog/Epilog failure",
                                           "reboot timed out",
                                           "ResumeTimeout reached",
                                           "SlurmdSpoolDir is full",
                                           "switch_g_job_postfini failed"};

// What Slurm writes into the reason as a reboot goes on.
constexpr std::array kRebootNotes = {"Reboot ASAP", "reboot requested", "reboot issued",
                                     "reboot complete"};

std::vector<std::string_view> sinfo_parts(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != std::string_view::npos;
       end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  parts.push_back(text);
  return parts;
}

// What sinfo says of some nodes that are alike.
class SlurmNodeState {
 public:
  SlurmNodeState(const MarkedRow& row, const std::vector<std::string>& fault_reasons)
      : flags_(sinfo_parts(row[kSinfoState], "+")),
        user_(row[kSinfoUser]),
        ours_(row[kSinfoReason].starts_with(kOwnDrainReason)),
        faulty_(is("invalid_reg") || is("fail")) {
    if (row[kSinfoReason] != "none") read_reason(row[kSinfoReason], fault_reasons);
  }

  // Nothing if they are not in maintenance.
  std::optional<std::string> maintenance() const {
    // A node is allocated from when it is woken for a job, and runs nothing until it is up.
    const bool asleep = is("powered_down") || is("powering_down") || is("powering_up");
    const bool working = is("allocated") || is("mixed") || is("completing");
    if (ours_ || (working && !asleep)) return std::nullopt;
    // These come before faults, since a node that is switched off in them is "Not responding".
    if (is("maintenance")) return "in a maintenance reservation";
    if (is("reboot_issued")) return explained("rebooting");
    // Slurm puts off the reboot of a node that does not answer.
    if (is("reboot_requested") && !is("not_responding")) return explained("rebooting");
    if (faulty_) return std::nullopt;
    // An administrator cannot drain a node, or set it down, without a reason.
    if ((is("drain") || is("down")) && !given_.empty()) {
      const char* state = is("drain") ? "drained" : "set down";
      return explained(user_.empty() ? state : fmt::format("{} by {}", state, user_));
    }
    if (asleep) return is("powering_up") ? "powering up" : "powered down";
    return std::nullopt;
  }

 private:
  bool is(std::string_view flag) const {
    return std::find(flags_.begin(), flags_.end(), flag) != flags_.end();
  }

  // Slurm adds its notes after " : ", and then names its own user as the author of the whole.
  void read_reason(std::string_view reason, const std::vector<std::string>& fault_reasons) {
    const std::vector<std::string_view> parts = sinfo_parts(reason, " : ");
    bool noted = false;
    for (const std::string_view part : parts) {
      const auto begins_it = [&](const std::string& it) { return part.starts_with(it); };
      // A node that has been drained may well be switched off.
      const bool expected = part == "Not responding" && is("drain") && !given_.empty();
      if (expected || std::count(kRebootNotes.begin(), kRebootNotes.end(), part) > 0) {
        noted = true;
      } else if (std::any_of(fault_reasons.begin(), fault_reasons.end(), begins_it)) {
        faulty_ = true;
      } else {
        given_.push_back(part);
      }
    }
    // Under its usual account, Slurm is known even by a reason that is not in the list.
    if (user_ == "slurm" && !noted) faulty_ = true;
    if (noted || user_ == "Unknown") user_ = {};
  }

  std::string explained(const std::string& state) const {
    return given_.empty() ? state : fmt::format("{}: {}", state, fmt::join(given_, " : "));
  }

  std::vector<std::string_view> flags_;
  std::string_view user_;
  bool ours_;
  bool faulty_;
  std::vector<std::string_view> given_;  // the parts of the reason that are not Slurm's
};

// With --Node, sinfo's time would grow as the square of the number of nodes.
std::vector<std::string> sinfo_arguments(const std::string& mark) {
  std::vector<std::string> fields;
  fields.reserve(kSinfoFields.size());
  // A width of 0 neither pads nor cuts.
  for (const char* field : kSinfoFields) fields.push_back(fmt::format("{}:0{}", field, mark));
  return {"--all", "--local", "--noheader", fmt::format("--Format={}", fmt::join(fields, ","))};
}

Result<MaintainedHosts> read_sinfo(std::string_view output, std::string_view mark,
                                   const std::vector<std::string>& fault_reasons) {
  const auto rows = read_marked_table(output, mark, kSinfoFields.size());
  FABRICSCOPE_TRY(rows);
  MaintainedHosts hosts;
  for (const MarkedRow& row : *rows) {
    const auto reason = SlurmNodeState(row, fault_reasons).maintenance();
    if (!reason) continue;
    const auto names = expand_host_list(row[kSinfoNodes]);
    FABRICSCOPE_TRY(names);
    const std::string shown = tidy_name(*reason);
    for (const std::string& name : *names) hosts[tidy_name(name)] = shown;
    if (hosts.size() > kMostListedHosts) return fail("it lists over {} hosts", kMostListedHosts);
  }
  return hosts;
}

// What comes before squeue is a wrapper. Of what follows, only the cluster means the same to sinfo.
std::vector<std::string> sinfo_command(const std::vector<std::string>& squeue_command) {
  constexpr std::string_view kSqueue = "squeue";
  const auto program = std::find_if(
      squeue_command.rbegin(), squeue_command.rend(),
      [&](const std::string& word) { return word == kSqueue || word.ends_with("/squeue"); });
  if (program == squeue_command.rend()) return {"sinfo"};
  std::vector<std::string> command(squeue_command.begin(), program.base());
  command.back().replace(program->size() - kSqueue.size(), kSqueue.size(), "sinfo");
  for (auto word = program.base(); word != squeue_command.end(); ++word) {
    const std::string& before = *std::prev(word);
    if (word->starts_with("-M") || word->starts_with("--cluster") || before == "-M" ||
        before == "--cluster" || before == "--clusters") {
      command.push_back(*word);
    }
  }
  return command;
}

}  // namespace

MaintenanceQuery slurm_maintenance(const std::vector<std::string>& squeue_command,
                                   std::vector<std::string> fault_reasons) {
  fault_reasons.insert(fault_reasons.end(), kUsualFaultReasons.begin(), kUsualFaultReasons.end());
  const auto read = [fault_reasons](std::string_view output, std::string_view mark) {
    return read_sinfo(output, mark, fault_reasons);
  };
  return {.command = sinfo_command(squeue_command),
          .arguments = sinfo_arguments,
          .read = read,
          .remedy =
              "set jobs.slurm.maintenance_command to an sinfo that may list nodes, or "
              "jobs.slurm.maintenance to false"};
}

}  // namespace fabricscope::collector
