#pragma once

#include "collector/cluster/intake.h"
#include "collector/service.h"

namespace fabricscope::collector {

// One term as the owner: an ordinary collector on the shared log. It hears agents through the
// inbox, and tells nobody anything that is not yet in ClickHouse.
class Ownership {
 public:
  // `problem` is as the intake's.
  Ownership(asio::io_context& io, const Config& config, const Credentials& credentials,
            uint64_t term, const Intake& intake, const std::string& problem);

  // Reads the log back, on a thread, and then serves. `topology` is for when its file is unusable.
  Task<Result<>> begin(http::Server& server, Topology topology);
  Task<> stop();

  // Null until it has begun.
  Service* service() const { return has_begun_ ? service_.get() : nullptr; }
  uint64_t term() const { return term_; }
  bool is_deposed() const { return is_deposed_; }
  void on_deposed();
  void set_warnings(std::vector<std::string> warnings);
  std::string problem() const;
  uint64_t failures() const { return failures_; }
  void describe(Scrape& scrape) const;

 private:
  Result<> restore(Topology topology);
  Task<Result<>> until_written();
  Task<> hold_until_written(http::Response& response);
  Task<> keep_writing();
  Task<Result<>> drain_inbox();
  Task<bool> before_tick();
  void hear(stored::InboxBlock::Entry& entry);
  void follow(const Result<>& outcome, Retry& retry);

  asio::io_context& io_;
  const Config& config_;
  const Credentials& credentials_;
  const uint64_t term_;
  const Intake& intake_;
  const std::string& problem_;
  SmoothClock steady_;
  ClickHouseStore* store_ = nullptr;  // the service's
  std::unique_ptr<SharedService> service_;
  bool has_begun_ = false;
  bool is_deposed_ = false;
  InboxReader inbox_;
  Signal changed_;
  Signal written_;
  Retry write_retry_{"write the evidence log"};
  Retry drop_retry_{"drop old partitions"};
  Retry read_retry_{"read agents' reports from the inbox"};
  std::string inbox_drop_problem_;
  Duration lag_{};
  uint64_t failures_ = 0;
  uint64_t damaged_ = 0;
  Errand reader_;
  Errand writer_;
};

}  // namespace fabricscope::collector
