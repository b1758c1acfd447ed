#include "agent/surveys/host_lldp.h"

#include <unistd.h>

#include <cstdlib>
#include <sstream>

#include <spdlog/spdlog.h>

#include "agent/nics/sysfs.h"
#include "agent/surveys/findings.h"
#include "agent/surveys/schedule.h"
#include "common/base/text.h"
#include "common/process/command.h"

namespace fabricscope::agent {
namespace {

constexpr Duration kLldpcliLimit = 5s;
// A neighbour takes about 2 KB.
constexpr size_t kMostLldpcliBytes = 4 << 20;

std::string find_lldpcli(const std::string& search_path) {
  std::istringstream folders(search_path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string program = folder + "/lldpcli";
    if (folder.starts_with('/') && ::access(program.c_str(), X_OK) == 0) return program;
  }
  return "";
}

class HostLldpSource : public Source {
 public:
  HostLldpSource(std::string host, std::vector<NicTarget> nics,
                 const std::filesystem::path& sysfs_root, std::string search_path)
      : host_(std::move(host)),
        nics_(std::move(nics)),
        interfaces_(sysfs_root / "class/net"),
        search_path_(std::move(search_path)) {}

  Result<Reading> read(const std::stop_token& stop) override {
    Reading reading;
    // Without lldpd, a link's change is nothing to watch for.
    if (answered_) schedule_.observe(link_states());
    if (!schedule_.start(Clock::now())) return reading;
    const std::string program = find_lldpcli(search_path_);
    if (program.empty()) return reading;
    if (!answered_) schedule_.observe(link_states());
    const auto dump = ask(program, stop);
    if (!dump && problem_ != dump.error().message)
      spdlog::debug("no neighbours from lldpd: {}", printable(dump.error().message));
    problem_ = dump ? "" : dump.error().message;
    answered_ = dump.has_value();
    if (dump) reading.surveys.push_back(survey_of(dump->neighbors));
    return reading;
  }

 private:
  static Result<import::LldpDump> ask(const std::string& program, const std::stop_token& stop) {
    auto output = output_of({program, "-f", "json0", "show", "neighbors"}, kLldpcliLimit,
                            kMostLldpcliBytes, stop);
    FABRICSCOPE_TRY(output);
    return import::lldp_dump_in_json({"lldpcli", std::move(*output)});
  }

  // lldpd listens beneath a VLAN and on the members of a bond.
  std::vector<std::string> interfaces_under(const NicTarget& nic) const {
    constexpr std::string_view kLower = "lower_";
    constexpr size_t kMost = 32;
    if (nic.interface.empty()) return {};
    std::vector<std::string> all = {nic.interface};
    for (size_t at = 0; at < all.size() && at < kMost; ++at) {
      for (const std::string& name : list_names(interfaces_ / all[at])) {
        if (name.starts_with(kLower)) all.push_back(name.substr(kLower.size()));
      }
    }
    return all;
  }

  uint64_t link_states() const {
    std::string states;
    for (const NicTarget& nic : nics_) {
      if (!nic.interface.empty())
        states += read_attribute(interfaces_ / nic.interface / "carrier_changes") + " ";
    }
    return stable_hash(states);
  }

  wire::Survey survey_of(const std::vector<LldpNeighbor>& neighbours) const {
    wire::Survey survey;
    survey.set_device(host_);
    survey.set_is_host(true);
    for (const NicTarget& nic : nics_) {
      const std::vector<std::string> interfaces = interfaces_under(nic);
      std::vector<LldpNeighbor> heard;
      std::ranges::copy_if(neighbours, std::back_inserter(heard), [&](const LldpNeighbor& it) {
        return std::ranges::count(interfaces, it.local_port) > 0;
      });
      auto far = far_end_of(heard);
      if (!far) continue;
      wire::Survey::Port& port = *survey.add_ports();
      port.set_name(nic.port);
      if (heard[0].local_port != nic.port) port.add_aliases(printable(heard[0].local_port));
      *port.mutable_neighbour() = std::move(*far);
    }
    return survey;
  }

  std::string host_;
  std::vector<NicTarget> nics_;
  std::filesystem::path interfaces_;
  std::string search_path_;
  SurveySchedule schedule_;
  bool answered_ = false;
  std::string problem_;  // that was last logged
};

}  // namespace

std::string lldpcli_search_path() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets the environment.
  const char* path = std::getenv("PATH");
  return std::string(path == nullptr ? "" : path) + ":/usr/local/sbin:/usr/sbin";
}

std::unique_ptr<Source> make_host_lldp_source(std::string host, std::vector<NicTarget> nics,
                                              const std::filesystem::path& sysfs_root,
                                              std::string search_path) {
  return std::make_unique<HostLldpSource>(std::move(host), std::move(nics), sysfs_root,
                                          std::move(search_path));
}

}  // namespace fabricscope::agent
