#include "analyzer/cli/topology_source.h"

#include "analyzer/cli/output.h"
#include "analyzer/cli/remote.h"
#include "common/base/text.h"
#include "common/daemon/settings.h"
#include "common/import/importer.h"
#include "proto/fabric.pb.h"

namespace fabricscope::cli {

int load_topology_from(const Arguments& arguments, const std::vector<std::string>& sources,
                       Topology& topology) {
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

}  // namespace fabricscope::cli
