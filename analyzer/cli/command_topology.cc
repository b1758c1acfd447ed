// The commands that look at a topology, from files or from the collector.
#include <fmt/format.h>

#include "analyzer/cli/commands.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/remote.h"
#include "analyzer/cli/render.h"
#include "analyzer/topology/diff.h"
#include "analyzer/topology/export.h"
#include "analyzer/topology/shape.h"
#include "common/base/text.h"
#include "common/daemon/settings.h"
#include "common/import/importer.h"
#include "common/import/topology_writer.h"
#include "proto/fabric.pb.h"

namespace fabricscope::cli {
namespace {

// From files in any format, or from "@VERSION". Returns an exit status, as Remote's calls do.
int load(const Arguments& arguments, const std::vector<std::string>& sources, Topology& topology) {
  if (sources.size() > 1 || (sources.size() == 1 && !sources[0].starts_with('@'))) {
    auto imported = import_files(sources);
    if (!imported) return complain(kExitBadInput, imported.error().message);
    for (const std::string& note : imported->notes) fmt::print(stderr, "{}\n", printable(note));
    topology = std::move(imported->topology);
    return 0;
  }
  wire::Topology message;
  const std::string version = sources.empty() ? "current" : sources[0].substr(1);
  if (const int status = collector_of(arguments).get(
          "/v1/topology?version=" + http::percent_encode(version), message);
      status != 0)
    return status;
  auto read = Topology::from_message(message);
  if (!read) return complain(kExitFailure, read.error().message);
  topology = std::move(*read);
  return 0;
}

}  // namespace

int run_topology_import(const Arguments& arguments) {
  return run_import(arguments.import, arguments.json);
}

int run_topology_show(const Arguments& arguments) {
  Topology topology;
  if (const int status = load(arguments, arguments.sources, topology); status != 0) return status;
  const api::TopologyShape shape = analyzer::describe_shape(topology);
  return print_answer(arguments.json ? http::to_json(shape) : render_shape(shape));
}

int run_topology_diff(const Arguments& arguments) {
  Topology before;
  Topology after;
  if (const int status = load(arguments, {arguments.before}, before); status != 0) return status;
  if (const int status = load(arguments, {arguments.after}, after); status != 0) return status;
  const api::TopologyDiff diff = analyzer::diff_topologies(before, after);
  return print_answer(arguments.json ? http::to_json(diff) : render_diff(diff));
}

int run_topology_export(const Arguments& arguments) {
  if (arguments.json && arguments.export_as != "yaml" && arguments.export_as != "json") {
    return complain(kExitBadInput,
                    fmt::format("--json and --format {} ask for two formats", arguments.export_as));
  }
  Topology topology;
  if (const int status = load(arguments, arguments.sources, topology); status != 0) return status;
  if (arguments.export_as != "slurm") {
    for (const std::string& it : analyzer::export_caveats(topology)) fmt::print(stderr, "{}\n", it);
  }
  if (arguments.json || arguments.export_as == "json")
    return print_answer(topology_as_json(topology));
  if (arguments.export_as == "yaml") return print_answer(topology_as_yaml(topology));
  const auto text = arguments.export_as == "dot" ? analyzer::topology_as_dot(topology)
                                                 : analyzer::topology_as_slurm(topology);
  return text ? print_answer(*text) : complain(kExitBadInput, text.error().message);
}

int run_topology_history(const Arguments& arguments) {
  api::TopologyVersions versions;
  if (const int status = collector_of(arguments).get("/v1/topologies", versions); status != 0)
    return status;
  return print_answer(arguments.json ? http::to_json(versions) : render_history(versions));
}

}  // namespace fabricscope::cli
