// The commands that look at a topology, from files or from the collector.
#include <fmt/format.h>

#include "analyzer/cli/commands.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/remote.h"
#include "analyzer/cli/render.h"
#include "analyzer/cli/topology_source.h"
#include "analyzer/topology/diff.h"
#include "analyzer/topology/export.h"
#include "analyzer/topology/shape.h"
#include "common/base/text.h"
#include "common/daemon/settings.h"
#include "common/import/topology_writer.h"
#include "proto/fabric.pb.h"

namespace fabricscope::cli {

int run_topology_import(const Arguments& arguments) {
  return run_import(arguments.import, arguments.json);
}

int run_topology_show(const Arguments& arguments) {
  Topology topology;
  if (const int status = load_topology_from(arguments, arguments.sources, topology); status != 0)
    return status;
  const api::TopologyShape shape = analyzer::describe_shape(topology);
  return print_answer(arguments.json ? http::to_json(shape) : render_shape(shape));
}

int run_topology_diff(const Arguments& arguments) {
  Topology before;
  Topology after;
  if (const int status = load_topology_from(arguments, {arguments.before}, before); status != 0)
    return status;
  if (const int status = load_topology_from(arguments, {arguments.after}, after); status != 0)
    return status;
  const api::TopologyDiff diff = analyzer::diff_topologies(before, after);
  return print_answer(arguments.json ? http::to_json(diff) : render_diff(diff));
}

int run_topology_export(const Arguments& arguments) {
  if (arguments.json && arguments.export_as != "yaml" && arguments.export_as != "json") {
    return complain(kExitBadInput,
                    fmt::format("--json and --format {} ask for two formats", arguments.export_as));
  }
  Topology topology;
  if (const int status = load_topology_from(arguments, arguments.sources, topology); status != 0)
    return status;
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
