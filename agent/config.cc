#include "agent/config.h"

#include <unistd.h>

#include <array>

#include <climits>

#include "agent/jobs/file_pattern.h"
#include "agent/labels.h"
#include "agent/transport/source_sockets.h"
#include "common/base/text.h"
#include "common/fabric/topology.h"

namespace fabricscope::agent {
namespace {

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

Setting patterns_setting(std::string key, std::vector<std::string>& patterns) {
  return yaml_setting(std::move(key), [&patterns](const YamlValue& value) {
    for (const YamlValue& item : value.items("a pattern")) patterns.push_back(item.text());
  });
}

Setting byte_setting(std::string key, std::optional<uint8_t>& target, uint8_t max) {
  return yaml_setting(std::move(key), [&target, max](const YamlValue& value) {
    target = static_cast<uint8_t>(value.integer(0, max));
  });
}

Setting partition_setting(std::optional<uint16_t>& key) {
  return yaml_setting("partition_key", [&key](const YamlValue& value) {
    key = parse_partition_key(value.text());
    if (!key) {
      value.refuse(fmt::format(
          "'partition_key' must be from 0x0001 to 0x7fff, or 0x8001 to 0xffff, not '{}'",
          printable(value.text())));
    }
  });
}

Setting labels_setting(std::vector<std::string>& labels) {
  return yaml_setting("labels", [&labels](const YamlValue& list) {
    for (const YamlValue& item : list.items("a label")) {
      if (const auto added = add_label(item.text(), labels); !added)
        item.refuse(added.error().message);
    }
  });
}

Setting labels_file_setting(Config& config) {
  const auto parse = [&config](const std::string& path) {
    config.labels_file = path;
    return read_labels(path, config.labels);
  };
  return {.key = "labels_file", .parse = parse, .is_path = true};
}

Setting job_files_setting(std::string key, std::vector<std::string>& patterns) {
  return yaml_setting(std::move(key), [&patterns](const YamlValue& list) {
    for (const YamlValue& item : list.items("a pattern")) {
      if (const auto valid = FilePattern::check(item.text()); !valid)
        item.refuse(valid.error().message);
      patterns.push_back(item.text());
    }
  });
}

std::vector<Setting> job_settings(JobOptions& jobs) {
  const auto dcgm_exporter = [&jobs](std::string text) -> Result<> {
    if (text.ends_with("/metrics")) text.resize(text.rfind('/'));
    const auto url = http::Url::parse(text);
    FABRICSCOPE_TRY(url);
    if (url->tls == true) return fail("it must be http://, and on this host");
    jobs.dcgm_exporter = *url;
    return {};
  };
  return {
      yaml_setting("jobs", [&jobs](const YamlValue& value) { jobs.enabled = value.boolean(); }),
      job_files_setting("nccl_inspector_files", jobs.inspector_files),
      job_files_setting("nccl_log_files", jobs.log_files),
      yaml_setting("job_files_shared",
                   [&jobs](const YamlValue& value) { jobs.files_are_shared = value.boolean(); }),
      {.key = "dcgm_exporter", .parse = dcgm_exporter},
      path_setting("proc_root", jobs.proc_root)};
}

std::vector<Setting> spool_settings(SpoolLimits& limits) {
  return {yaml_setting("spool_mib",
                       [&limits](const YamlValue& value) {
                         limits.bytes = static_cast<size_t>(value.integer(1, 16'384)) << 20;
                       }),
          yaml_setting("spool_reports", [&limits](const YamlValue& value) {
            limits.reports = static_cast<size_t>(value.integer(10, 200'000));
          })};
}

// `profiles` is read before `switches`, wherever it stands in the file. An agent that polls no
// switch does not pay for reading the built-in ones.
std::vector<Setting> switch_settings(Config& config) {
  const auto made = std::make_shared<std::optional<Profiles>>();
  const auto profiles = [made]() -> Profiles& { return *made ? **made : made->emplace(); };
  return {yaml_setting("profiles", [profiles](const YamlValue& list) { profiles().add(list); }),
          yaml_setting("switches", [profiles, &config](const YamlValue& list) {
            config.switches =
                read_switches(list, profiles(), config.daemon.config_file.parent_path());
          })};
}

}  // namespace

std::vector<std::string> Config::switch_names() const {
  std::vector<std::string> names;
  names.reserve(switches.size());
  for (const SwitchConfig& it : switches) names.push_back(it.name);
  return names;
}

std::filesystem::path Config::usual_data_dir() const {
  return default_data_dir("agent-" + http::percent_encode(name));
}

Program describe_program(Config& config) {
  config.system_name = host_name();
  config.name = config.system_name;
  SelectionOptions& selection = config.selection;

  const auto name = [&config](const std::string& text) -> Result<> {
    if (const auto problem = device_name_problem(text)) return fail("'{}' {}", text, *problem);
    config.name = text;
    return {};
  };
  const auto transport = [&selection](const std::string& text) -> Result<> {
    const std::map<std::string, TransportMode> modes = {{"auto", TransportMode::kAuto},
                                                        {"verbs", TransportMode::kVerbs},
                                                        {"udp", TransportMode::kUdp}};
    if (!modes.contains(text)) return fail("'{}' is not one of auto, verbs, udp", text);
    selection.mode = modes.at(text);
    return {};
  };
  const auto sysfs_root = [&config](const std::string& text) -> Result<> {
    std::error_code error;
    if (!std::filesystem::is_directory(text, error)) return fail("{} is not a directory", text);
    config.sysfs_root = text;
    return {};
  };
  const auto udp_port = [&selection](const YamlValue& value) {
    selection.udp_port = static_cast<uint16_t>(value.integer(1, kFirstSourcePort - 1));
  };
  const auto counter_interval = [&config](const YamlValue& value) {
    config.counter_interval = std::chrono::seconds(value.integer(1, 15));
  };
  const auto nic_counters = [&config](const YamlValue& value) {
    config.reads_nic_counters = value.boolean();
  };
  const auto lldp = [&config](const YamlValue& value) { config.asks_lldpd = value.boolean(); };
  Program program{
      .name = "fabricscope-agent",
      .description =
          "Probes the fabric, reads NIC and switch counters, and reports to the collector.",
      .default_port = 7412,
      .part = Program::Part::kAgent,
      .settings =
          {
              {"name", name, "HOST", "This host's name in the topology (the host name)"},
              {"transport", transport, "auto|verbs|udp",
               "How to probe; auto takes verbs where a device is usable (auto)"},
              {"sysfs_root", sysfs_root, "DIR", "Where sysfs is mounted (/sys)", {}, true},
              path_setting("nccl_conf", config.nccl_conf),
              patterns_setting("nics", selection.only),
              patterns_setting("exclude_nics", selection.excluded),
              byte_setting("traffic_class", selection.traffic_class, 255),
              byte_setting("service_level", selection.service_level, 15),
              partition_setting(selection.partition_key),
              labels_setting(config.labels),
              labels_file_setting(config),
              yaml_setting("udp_port", udp_port),
              yaml_setting("counter_interval_s", counter_interval),
              yaml_setting("nic_counters", nic_counters),
              yaml_setting("lldp", lldp),
          },
      .modes = {{"--once", &config.once, "Print the counters as Prometheus text, and exit"},
                {"--doctor", &config.doctor.chosen,
                 "Check this host's set-up, say how to fix it, and exit"},
                {"--json", &config.doctor.json, "With --doctor, print JSON"},
                {"--check", &config.doctor.check, "With --doctor, exit with 3 if a check fails"}}};
  for (Setting& it : switch_settings(config)) program.settings.push_back(std::move(it));
  for (Setting& it : job_settings(config.jobs)) program.settings.push_back(std::move(it));
  for (Setting& it : spool_settings(config.spool)) program.settings.push_back(std::move(it));
  return program;
}

}  // namespace fabricscope::agent
