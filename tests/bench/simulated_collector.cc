// Serves the simulator's log as a collector would, so that a real analyzer can be run, and its page
// looked at, on a fabric of any size. The simulation goes no faster than the analyzer reads, nor
// than the clock.
#include <deque>
#include <iostream>

#include <boost/asio/io_context.hpp>
#include <google/protobuf/empty.pb.h>

#include "common/base/text.h"
#include "common/daemon/event_loop.h"
#include "common/http/server.h"
#include "proto/jobs.pb.h"
#include "tests/sim/simulation.h"

namespace fabricscope::sim {
namespace {

constexpr const char* kUsage =
    "usage: simulated_collector ADDR:PORT SHAPE NICS [counters]\n"
    "  POST /fault?port=DEVICE:PORT|device=NAME[&loss=RATIO|&down=1|&delay_us=N], POST /heal";
// It starts this long ago, so that warming up need not wait for the clock.
constexpr Duration kHeadStart = 5min;
constexpr size_t kLargestBatch = 4 << 20;

class SimulatedCollector {
 public:
  SimulatedCollector(const Options& options, http::Server& server) : sim_(options) {
    using Request = const http::Request&;
    sim_.analyzing = false;
    sim_.on_record = [this](const wire::Record& record) {
      wire::LogBatch one;
      *one.add_records() = record;
      unread_.emplace_back(head_ = record.cursor(), one.SerializeAsString());
    };
    server.route_waiting("GET", "/v1/log", [this](Request it) { return read_log(it); });
    server.route("POST", "/v1/probes", [this](Request it) { return take_probes(it); });
    server.route("POST", "/v1/jobs", [this](Request it) { return declare(it); });
    server.route("POST", "/fault", [this](Request it) { return inject(it); });
    server.route("POST", "/heal", [this](Request) {
      sim_.heal();
      return http::Response();
    });
  }

 private:
  Task<http::Response> read_log(const http::Request& request) {
    const uint64_t after = parse_number<uint64_t>(request.parameter("after")).value_or(0);
    while (!unread_.empty() && unread_.front().first <= after) unread_.pop_front();
    if (unread_.empty()) {
      co_await sleep_for(std::max(Duration(), sim_.now() + 1s - wall_time()));
      sim_.run_for(1s);
    }
    wire::LogBatch header;
    header.set_log_id("simulated");
    header.set_head(head_);
    http::Response response{200, http::kProtobuf, header.SerializeAsString()};
    for (auto it = unread_.begin(); it != unread_.end() && response.body.size() < kLargestBatch;
         ++it)
      response.body += it->second;
    co_return response;
  }

  http::Response take_probes(const http::Request& request) {
    wire::ProbeRequest asked;
    if (auto refusal = http::decode_order(request, asked)) return *refusal;
    sim_.request(asked);
    return http::reply(request, google::protobuf::Empty());
  }

  http::Response declare(const http::Request& request) {
    api::JobDeclaration job;
    if (auto refusal = http::decode_order(request, job)) return *refusal;
    const Result<> declared = sim_.declare(job);
    return declared ? http::Response() : http::refusal(409, declared.error().message);
  }

  http::Response inject(const http::Request& request) {
    Fault fault{.loss = std::stod(request.parameter("loss", "1")),
                .delay = Duration(std::stoi(request.parameter("delay_us", "0")))};
    if (fault.delay > Duration()) fault.kind = FaultKind::kLatency;
    if (request.query.contains("down")) fault.kind = FaultKind::kDown;
    const std::string port = request.parameter("port");
    if (port.empty()) {
      fault.at = sim_.device(request.parameter("device"));
    } else {
      fault.at = fault.kind == FaultKind::kDown ? sim_.cable(port) : sim_.link(port);
    }
    sim_.inject(fault);
    return {200, "text/plain", describe(sim_.topology(), fault) + "\n"};
  }

  Simulation sim_;
  std::deque<std::pair<uint64_t, std::string>> unread_;  // by cursor
  uint64_t head_ = 0;
};

Result<> serve(const std::vector<std::string>& words) {
  if (words.size() < 3) return fail("{}", kUsage);
  const auto address = http::ListenAddress::parse(words[0]);
  FABRICSCOPE_TRY(address);
  const auto* shape = std::ranges::find(kShapes, words[1], name_of);
  const auto nics = parse_number<uint32_t>(words[2]);
  if (shape == kShapes.end() || !nics) return fail("{}", kUsage);
  Options options{.fabric = {*shape, *nics},
                  .beginning = std::chrono::floor<std::chrono::seconds>(wall_time() - kHeadStart)};
  if (words.back() == "counters") options.counters.emplace();

  asio::io_context io;
  const http::Gate gate;
  http::Server server(io, gate, {.on_rejected = [](const char* /*reason*/) {}});
  SimulatedCollector collector(options, server);
  FABRICSCOPE_TRY(server.listen(*address));
  io.run();
  return {};
}

}  // namespace
}  // namespace fabricscope::sim

int main(int argc, char** argv) try {
  const auto served = fabricscope::sim::serve({argv + 1, argv + argc});
  if (!served) std::cerr << served.error().message << "\n";
  return served ? 0 : 2;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
