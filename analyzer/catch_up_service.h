#pragma once

#include <filesystem>
#include <functional>

#include "analyzer/catch_up/late_spells.h"
#include "analyzer/engine.h"
#include "analyzer/incidents/store.h"
#include "common/daemon/event_loop.h"
#include "common/daemon/metrics.h"
#include "common/http/client.h"

namespace fabricscope::analyzer {

// Lets whatever else is ready have its turn.
Task<> give_way();

// Goes back over late reports, between the live engine's turns.
class CatchUpService {
 public:
  struct Ties {
    Engine& live;
    IncidentStore& store;
    // Called after each tick of an engine that is going back.
    std::function<void(const Engine&)> on_tick;
    // Stores these resolved incidents, with all else that is unsaved.
    std::function<void(std::vector<api::Incident>)> save;
  };

  CatchUpService(asio::io_context& io, const http::Peer& collector, std::filesystem::path shelf,
                 const stored::Progress& progress, Ties ties)
      : client_(io, collector),
        shelf_(std::move(shelf)),
        spells_(progress),
        ties_(std::move(ties)) {}

  // Each record that the live engine takes.
  void note(const wire::Record& record) { spells_.note(record); }
  // For a log that has been replaced.
  void forget();
  void store_in(stored::Progress& progress) const { spells_.store_in(progress); }
  Task<> run();

  // What is not yet diagnosed; empty if there is nothing.
  std::string warning() const;
  void describe(Scrape& scrape) const;

 private:
  Task<Result<>> review(stored::LateSpell spell);

  http::Client client_;
  std::filesystem::path shelf_;
  LateSpells spells_;
  Ties ties_;
  Retry retry_{"go back over late reports"};
  uint64_t logs_replaced_ = 0;
  uint64_t reviews_ = 0;
  uint64_t failures_ = 0;
  uint64_t seconds_lost_ = 0;
  std::string beyond_the_log_;  // the warning of that
  Time warns_until_;
};

}  // namespace fabricscope::analyzer
