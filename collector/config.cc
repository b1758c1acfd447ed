#include "collector/config.h"

#include <algorithm>
#include <cctype>

#include "collector/store/clickhouse.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/fabric/loops.h"
#include "common/formats/host_list.h"

namespace fabricscope::collector {
namespace {

// From a packet's header to the largest jumbo frame.
constexpr int64_t kSmallestProbe = 96;
constexpr int64_t kLargestProbe = 9216;
constexpr size_t kMostSizes = 8;
constexpr size_t kMostTrafficClasses = 4;

std::vector<uint32_t> read_sizes(const YamlValue& list) {
  std::vector<uint32_t> sizes;
  for (const YamlValue& size : list.items("a size other than 'mtu'")) {
    sizes.push_back(size.text() == "mtu"
                        ? 0
                        : static_cast<uint32_t>(size.integer(kSmallestProbe, kLargestProbe)));
  }
  if (sizes.empty() || sizes.size() > kMostSizes) {
    list.refuse(fmt::format("'sizes' must list from 1 to {} sizes", kMostSizes));
  }
  return sizes;
}

std::vector<uint32_t> read_traffic_classes(const YamlValue& list) {
  std::vector<uint32_t> classes;
  for (const YamlValue& item : list.items("a traffic class")) {
    const auto value = static_cast<uint32_t>(item.integer(0, 255));
    if (std::count(classes.begin(), classes.end(), value) > 0) {
      item.refuse(fmt::format("traffic class {} is listed twice", value));
    }
    classes.push_back(value);
  }
  if (classes.size() > kMostTrafficClasses) {
    list.refuse(fmt::format("'traffic_classes' may list {} at most", kMostTrafficClasses));
  }
  return classes;
}

void read_probes(const YamlValue& section, ProbeOptions& probes) {
  section.expect_keys({"rate_per_nic", "flows_per_nic", "timeout_ms", "sizes", "burst_rate_per_nic",
                       "traffic_classes", "loop_interval_ms", "loop_rate_per_nic"});
  if (const auto rate = section.find("rate_per_nic")) {
    probes.rate_per_nic = static_cast<uint32_t>(rate->integer(1, 1000));
  }
  if (const auto rate = section.find("burst_rate_per_nic")) {
    probes.burst_rate_per_nic = static_cast<uint32_t>(rate->integer(0, 1000));
  }
  if (const auto flows = section.find("flows_per_nic")) {
    probes.flows_per_nic = static_cast<uint32_t>(flows->integer(0, 64));
    if (probes.flows_per_nic == 1)
      flows->refuse("'flows_per_nic' must be from 2 to 64, or 0 for SRv6 loops alone");
  }
  if (const auto interval = section.find("loop_interval_ms")) {
    probes.loop_interval = interval->integer(kShortestLoopInterval / 1ms, 2000) * 1ms;
  }
  if (const auto rate = section.find("loop_rate_per_nic")) {
    probes.loop_rate_per_nic = static_cast<uint32_t>(rate->integer(10, 2000));
  }
  if (const auto timeout = section.find("timeout_ms")) {
    probes.timeout = std::chrono::milliseconds(timeout->integer(200, 5000));
  }
  if (const auto sizes = section.find("sizes")) probes.sizes = read_sizes(*sizes);
  if (const auto classes = section.find("traffic_classes")) {
    probes.traffic_classes = read_traffic_classes(*classes);
  }
  // Any slower, and a dead flow would not be known for one while its evidence is still current.
  constexpr uint32_t kLongestIntervalSeconds = 4;
  if (probes.flows_per_nic > probes.rate_per_nic * kLongestIntervalSeconds) {
    section.refuse(fmt::format(
        "{} probes a second over {} flows is less than one per flow in {} s; raise rate_per_nic or "
        "lower flows_per_nic",
        probes.rate_per_nic, probes.flows_per_nic, kLongestIntervalSeconds));
  }
}

// It goes into kubectl's arguments, where other characters have a meaning.
std::string read_kubernetes_name(const YamlValue& value) {
  std::string name = value.text();
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("-_./").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (name.empty() || !std::all_of(name.begin(), name.end(), is_allowed)) {
    value.refuse(fmt::format("'{}' is not a name that Kubernetes allows", printable(name)));
  }
  return name;
}

Scheduler read_kubernetes(const YamlValue& section) {
  section.expect_keys({"command", "interval_seconds", "timeout_seconds", "maintenance",
                       "maintenance_command", "namespace", "labels"});
  std::vector<std::string> labels;
  if (const auto list = section.find("labels")) {
    for (const YamlValue& label : list->items("a label"))
      labels.push_back(read_kubernetes_name(label));
  }
  const auto only = section.find("namespace");
  return kubernetes_scheduler(std::move(labels), only ? read_kubernetes_name(*only) : "");
}

void read_command(const YamlValue& section, const char* key, std::vector<std::string>& command) {
  const auto words = section.find(key);
  if (!words) return;
  command.clear();
  for (const YamlValue& word : words->items("a word of the command"))
    command.push_back(word.text());
  if (command.empty()) words->refuse(fmt::format("'{}' must name a program", key));
}

std::vector<std::string> read_fault_reasons(const YamlValue& section) {
  std::vector<std::string> reasons;
  if (const auto list = section.find("fault_reasons")) {
    for (const YamlValue& reason : list->items("the start of a reason"))
      reasons.push_back(reason.text());
  }
  return reasons;
}

std::optional<MaintenanceQuery> read_maintenance(const YamlValue& section, MaintenanceQuery query) {
  read_command(section, "maintenance_command", query.command);
  if (const auto wanted = section.find("maintenance"); wanted && !wanted->boolean())
    return std::nullopt;
  return query;
}

Scheduler read_polling(const YamlValue& section, Scheduler scheduler) {
  read_command(section, "command", scheduler.command);
  if (const auto interval = section.find("interval_seconds")) {
    scheduler.interval = std::chrono::seconds(interval->integer(1, 3600));
  }
  if (const auto timeout = section.find("timeout_seconds")) {
    scheduler.timeout = std::chrono::seconds(timeout->integer(1, 600));
  }
  return scheduler;
}

void read_schedulers(const YamlValue& section, std::vector<Scheduler>& schedulers) {
  section.expect_keys({"slurm", "kubernetes"});
  if (const auto slurm = section.find("slurm")) {
    slurm->expect_keys({"command", "interval_seconds", "timeout_seconds", "maintenance",
                        "maintenance_command", "fault_reasons"});
    Scheduler& added = schedulers.emplace_back(read_polling(*slurm, slurm_scheduler()));
    added.maintenance =
        read_maintenance(*slurm, slurm_maintenance(added.command, read_fault_reasons(*slurm)));
  }
  if (const auto kubernetes = section.find("kubernetes")) {
    Scheduler& added =
        schedulers.emplace_back(read_polling(*kubernetes, read_kubernetes(*kubernetes)));
    added.maintenance = read_maintenance(*kubernetes, kubernetes_maintenance(added.command));
  }
}

void read_enrolment(const YamlValue& section, FleetOptions& fleet) {
  section.expect_keys({"certificate_days", "free_names_after_seconds"});
  if (const auto it = section.find("certificate_days"))
    fleet.certificate_life = from_seconds(86'400 * it->number(0.0001, 3650));
  if (const auto it = section.find("free_names_after_seconds"))
    fleet.free_names_after = it->integer(30, 30 * 86'400) * 1s;
}

void read_pollers(const YamlValue& list, std::set<std::string>& pollers) {
  for (const YamlValue& it : list.items("a host list")) {
    const auto names = expand_host_list(it.text());
    if (!names) it.refuse(names.error().message);
    pollers.insert(names->begin(), names->end());
  }
}

std::string read_clickhouse_url(const YamlValue& value) {
  const auto url = http::Url::parse(value.text());
  if (value.text().find('@') != std::string::npos)
    value.refuse("a URL must not hold a password; use 'user' and 'password_file'");
  if (!url || !url->tls) value.refuse("'url' must be like https://HOST:8443 or http://HOST:8123");
  return url->text();
}

ClickHouseSettings read_clickhouse(const YamlValue& section, const std::filesystem::path& folder) {
  section.expect_keys({"url", "database", "user", "password_file", "ca_file"});
  ClickHouseSettings settings{.url = read_clickhouse_url(section.at("url"))};
  if (const auto it = section.find("database")) {
    settings.database = it->text();
    if (!is_database_name(settings.database))
      it->refuse("'database' must be up to 64 letters, digits and '_', and begin with no digit");
  }
  if (const auto it = section.find("user")) {
    settings.user = it->text();
    if (settings.user.find(':') != std::string::npos) it->refuse("HTTP allows no ':' in 'user'");
  }
  if (const auto it = section.find("password_file")) {
    settings.password_file = folder / it->text();
    if (const auto read = read_clickhouse_password(settings.password_file); !read)
      it->refuse(read.error().message);
  }
  if (const auto it = section.find("ca_file")) {
    settings.ca_file = folder / it->text();
    if (const auto read = read_file(settings.ca_file); !read) it->refuse(read.error().message);
    if (!settings.url.starts_with("https://")) it->refuse("'ca_file' needs an https:// URL");
  }
  return settings;
}

}  // namespace

Program describe_program(Config& config) {
  const auto retention = [&config](const YamlValue& value) {
    config.retention = std::chrono::hours(value.integer(1, 8760));
  };
  return {
      .name = "fabricscope-collector",
      .description = "Plans the agents' probes, and keeps what they report in the evidence log.",
      .default_port = 7410,
      .settings = {
          path_setting("topology", config.topology, "FILE",
                       "The fabric's devices and links; without it they are discovered"),
          yaml_setting("retention_hours", retention),
          yaml_setting("retention_gigabytes",
                       [&config](const YamlValue& it) {
                         config.retention_bytes =
                             static_cast<uint64_t>(1e9 * it.number(0.001, 1e6));
                       }),
          yaml_setting("clickhouse",
                       [&config](const YamlValue& it) {
                         config.clickhouse =
                             read_clickhouse(it, config.daemon.config_file.parent_path());
                       }),
          yaml_setting("probes",
                       [&config](const YamlValue& it) { read_probes(it, config.probes); }),
          yaml_setting("enrolment",
                       [&config](const YamlValue& it) { read_enrolment(it, config.fleet); }),
          yaml_setting("pollers",
                       [&config](const YamlValue& it) { read_pollers(it, config.fleet.pollers); }),
          yaml_setting("probe_key_hours",
                       [&config](const YamlValue& it) {
                         config.fleet.probe_key_life = it.integer(0, 8760) * 1h;
                       }),
          yaml_setting("jobs",
                       [&config](const YamlValue& it) { read_schedulers(it, config.schedulers); }),
      }};
}

}  // namespace fabricscope::collector
