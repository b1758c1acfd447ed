#include "analyzer/live_jobs/job_book.h"

namespace fabricscope::analyzer {

JobBook::JobBook() = default;
JobBook::~JobBook() = default;
void JobBook::apply(const wire::Record&, const Topology&) {}
std::vector<std::string> JobBook::warnings() const { return {}; }

}  // namespace fabricscope::analyzer
