#include "analyzer/cli/command_import.h"

#include <CLI/CLI.hpp>

#include "analyzer/cli/output.h"
#include "common/base/text.h"
#include "common/daemon/settings.h"
#include "common/import/formats.h"
#include "common/import/topology_writer.h"

namespace fabricscope::cli {
namespace {

constexpr const char* kImportFooter = R"(Examples:
  fabricscope topology import cables.csv > fabric.yaml
  ibnetdiscover | fabricscope topology import - > fabric.yaml
  fabricscope topology import cables.csv lldp/*.json --host 'gpu-*' > fabric.yaml

A cable sheet is CSV with the columns a_device,a_port,a_role,b_device,b_port,b_role and, optionally,
a_address,b_address,speed_gbps,a_rack,a_position,b_rack,b_position,label.
Where files disagree, the conflict is shown and the earlier file wins.)";

}  // namespace

void add_import_options(CLI::App& command, ImportArguments& arguments) {
  command.add_option("FILE", arguments.files, "Descriptions of the fabric; - is standard input")
      ->required();
  command.add_option("--format", arguments.options.format, "The format of every file (detected)")
      ->check(CLI::IsMember(import::format_names()));
  command.add_option("--host", arguments.options.hosts, "Devices that are hosts, such as 'gpu-*'")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  command.add_option("--switch", arguments.options.switches, "Devices that are switches")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  command.add_flag("--keep-management", arguments.options.keep_management,
                   "Keep the links of the management network");
  command.footer(kImportFooter);
}

int run_import(const ImportArguments& arguments, bool json) {
  const auto imported = import_files(arguments.files, arguments.options);
  if (!imported) return complain(kExitBadInput, imported.error().message);
  const Topology& topology = imported->topology;
  if (const int status =
          print_answer(json ? topology_as_json(topology) : topology_as_yaml(topology));
      status != 0) {
    return status;
  }
  for (const std::string& note : imported->notes) fmt::print(stderr, "{}\n", printable(note));
  fmt::print(stderr, "Imported {}.\n", topology.summary());
  return 0;
}

}  // namespace fabricscope::cli
