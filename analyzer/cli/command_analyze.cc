#include <sys/stat.h>

#include <fstream>
#include <iostream>
#include <map>

#include "analyzer/cli/commands.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/render.h"
#include "analyzer/offline/offline_analysis.h"
#include "common/daemon/settings.h"
#include "common/formats/evidence_file.h"
#include "common/formats/topology_file.h"
#include "common/http/message.h"

namespace fabricscope::cli {
namespace {

// Feeds files of evidence to an analysis, each once, since a repeat would double its weight.
class EvidenceLoader {
 public:
  EvidenceLoader(const Routes& routes, analyzer::OfflineAnalysis& analysis)
      : routes_(routes), analysis_(analysis) {}

  // Returns when the file was written.
  Result<Time> load(const std::string& path) {
    const bool piped = path == "-";
    const std::string name = piped ? "standard input" : path;
    struct stat about {};
    if ((piped ? ::fstat(STDIN_FILENO, &about) : ::stat(path.c_str(), &about)) != 0) {
      return fail("cannot read {}: {}", name, errno_text());
    }
    const auto [first, fresh] = loaded_.emplace(std::pair(about.st_dev, about.st_ino), name);
    if (!fresh) return fail("{} is given twice, first as {}", name, first->second);

    std::ifstream file;
    if (piped) {
      // Otherwise std::cin reads a byte at a time.
      std::ios::sync_with_stdio(false);
    } else {
      file.open(path, std::ios::binary);
      if (!file) return fail("cannot read {}: {}", name, errno_text());
    }
    FABRICSCOPE_TRY(
        read_evidence(piped ? std::cin : file, name, routes_, [&](const EvidenceLine& line) {
          analysis_.add(line.path, line.sent, line.lost, name, line.number);
        }));
    return piped ? wall_time() : Time(std::chrono::seconds(about.st_mtime));
  }

 private:
  const Routes& routes_;
  analyzer::OfflineAnalysis& analysis_;
  std::map<std::pair<dev_t, ino_t>, std::string> loaded_;
};

}  // namespace

int run_analyze(const Arguments& arguments) {
  const auto topology = load_topology(arguments.topology);
  if (!topology) return complain(kExitBadInput, topology.error().message);
  const Routes routes(*topology);
  analyzer::OfflineAnalysis analysis(routes);
  EvidenceLoader loader(routes, analysis);
  Time newest;
  for (const std::string& path : arguments.evidence) {
    const Result<Time> written_at = loader.load(path);
    if (!written_at) return complain(kExitBadInput, written_at.error().message);
    newest = std::max(newest, *written_at);
  }
  const api::Incidents found = analysis.diagnose(newest);
  return print_answer(arguments.json ? http::to_json(found) : render_analysis(found));
}

}  // namespace fabricscope::cli
