#pragma once

#include "analyzer/recovery_service.h"
#include "common/daemon/settings.h"
#include "common/http/client.h"

namespace fabricscope::analyzer {

// Asks the collector again and again to be the analyzer that acts, and keeps recovery's `Duty`.
class DutyService {
 public:
  DutyService(asio::io_context& io, const DaemonSettings& settings, const http::Peer& collector,
              RecoveryService& recovery);

  Task<> run();

  // In doubt it may, since two pages are better than none.
  bool may_alert() const { return has_asked_ && !recovery_.duty().stands_by(); }
  // Trouble with the collector is left out unless the log can be read.
  std::vector<std::string> warnings(bool reads_the_log) const;
  void describe(Scrape& scrape) const;

 private:
  void hear(recovery::Duty::Instant asked, const wire::Duty& duty);
  void save();

  std::filesystem::path file_;
  RecoveryService& recovery_;
  http::Client client_;
  Retry ask_retry_{"ask the collector which analyzer acts"};
  Retry save_retry_{"store which analyzer acts"};
  std::string id_;  // as it is stored
  std::string saved_;
  bool has_asked_ = false;
};

}  // namespace fabricscope::analyzer
