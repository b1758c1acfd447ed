#pragma once

#include <functional>

#include "analyzer/acceptance/question.h"
#include "analyzer/cli/remote.h"
#include "proto/acceptance.pb.h"

namespace fabricscope::cli {

// Asks the analyzer for the readings of some hosts' cables, in as many requests as their names
// need, over one connection.
class CableFeed {
 public:
  CableFeed(Remote remote, http::Peer peer, const std::vector<std::string>& hosts);

  // All of them or nothing. It gives up after `limit`, or as soon as `give_up()`.
  tl::expected<api::CableReadings, http::CallError> read(acceptance::Question question,
                                                         Duration limit,
                                                         const std::function<bool()>& give_up);

 private:
  http::CallResult get(const std::string& target, api::CableReadings& reply, Duration limit,
                       const std::function<bool()>& give_up);

  Remote remote_;
  http::Peer peer_;
  asio::io_context io_;
  http::Client client_{io_, peer_};
  std::vector<std::string> batches_;  // of names, ready for a query
  bool has_answered_ = false;
};

}  // namespace fabricscope::cli
