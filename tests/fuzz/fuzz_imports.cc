// Files that describe a fabric or its flows. The product's own detection chooses the importer.

#include <sstream>

#include "analyzer/cli/flow_sheet.h"
#include "common/formats/evidence_file.h"
#include "common/formats/topology_file.h"
#include "common/import/document.h"
#include "common/import/formats.h"
#include "common/import/importer.h"
#include "common/import/topology_writer.h"
#include "proto/fabric.pb.h"
#include "tests/fuzz/targets.h"
#include "tests/support/fabrics.h"

namespace fabricscope::fuzz {
namespace {

void check_topology(const Topology& topology) {
  const wire::Topology message = topology.to_message();
  require_sendable(message);
  const auto received = Topology::from_message(message);
  require(received.has_value(), "a topology can be sent", received ? "" : received.error().message);
  const std::string json = topology_as_json(topology);
  for (const std::string& written : {topology_as_yaml(topology), json}) {
    const auto again = parse_topology(written, "written");
    require(again.has_value(), "an import can be loaded", again ? "" : again.error().message);
    require(topology_as_json(*again) == json, "a topology reads as it is written", written);
  }
  const Routes routes(topology);
  if (!topology.nics().empty()) routes.paths(topology.nics().front(), topology.nics().back());
}

void try_evidence(std::string_view text, Reached& reached) {
  static const Topology topology = testing::make_topology();
  static const Routes routes(topology);
  std::istringstream lines{std::string(text)};
  const auto read = read_evidence(lines, "evidence", routes, [&](const EvidenceLine& line) {
    reached.insert("evidence");
    require(line.lost <= line.sent, "no more is lost than sent");
    require(!routes.expand(line.path).links.empty(), "a line has a path");
  });
  require(read || read.error().message.starts_with("evidence"), "a refusal names the file");
}

}  // namespace

Reached fuzz_imports(std::string_view input) {
  Reached reached;
  Reached formats;
  std::vector<import::Document> documents;
  for (const std::string_view file : files_in(input)) {
    auto document =
        import::decode_document(fmt::format("leaf-{}.txt", documents.size()), std::string(file));
    if (!accepted(document, "text", reached)) return reached;
    if (const auto format = import::format_of(*document, "")) formats.emplace(format->name);
    documents.push_back(std::move(*document));
  }
  if (const auto imported = import_documents(documents); accepted(imported, "import", reached)) {
    reached.merge(formats);
    check_topology(imported->topology);
  }
  api::PortPlanRequest request;
  if (accepted(cli::read_flow_sheet(documents.front(), request), "flow sheet", reached))
    require_sendable(request);
  try_evidence(input, reached);
  return reached;
}

}  // namespace fabricscope::fuzz
