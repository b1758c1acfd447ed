#include "common/daemon/daemon.h"

#include <sys/resource.h>

#include <boost/asio/signal_set.hpp>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "common/base/files.h"
#include "common/base/version.h"
#include "common/daemon/reload.h"
#include "common/daemon/warden.h"

namespace fabricscope {
namespace {

using Rejections = std::map<std::string, uint64_t>;

// An agent holds a socket per source port, and the collector two per agent.
void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

http::ServerLimits limits_of(Program::Part part) {
  // Three connections for each of 16,384 agents, and room to spare.
  if (part == Program::Part::kCollector) return {.connections = 65536, .waiting_requests = 4096};
  if (part == Program::Part::kAnalyzer) return {};
  // It serves a scraper and the ranks of its own host.
  return {.connections = 256, .bytes_in_flight = 8 << 20, .waiting_requests = 64};
}

void add_health_routes(http::Server& server, const Program& program, const Service& service,
                       const Warden& warden, const Rejections& rejections) {
  const auto ok = [](const http::Request&) { return http::Response{200, "text/plain", "ok\n"}; };
  const auto ready = [&service, ok](const http::Request& request) {
    const std::string problem = service.why_not_ready();
    return problem.empty() ? ok(request) : http::refusal(503, problem);
  };
  server.route("GET", "/healthz", ok, http::Access::kOpen);
  server.route("GET", "/readyz", ready, http::Access::kOpen);
  server.route("GET", "/metrics", [&](const http::Request&) {
    Scrape scrape;
    scrape.gauge("build_info", "Always 1; the labels name the program and its version.", 1,
                 {{"program", program.name}, {"version", kVersion}});
    for (const auto& [reason, count] : rejections) {
      scrape.counter("http_rejected_total", "HTTP requests that were dropped.", count,
                     {{"reason", reason}});
    }
    scrape.gauge("http_connections", "Connections that clients have open.",
                 static_cast<double>(server.connections()));
    scrape.gauge("http_in_flight_bytes", "Bodies of the requests and replies that are under way.",
                 static_cast<double>(server.bytes_in_flight()));
    warden.describe(scrape);
    service.describe(scrape);
    return http::Response{200, "text/plain; version=0.0.4; charset=utf-8", scrape.text()};
  });
}

Task<> follow_signals(asio::io_context& io, asio::signal_set& signals, Warden& warden) {
  for (;;) {
    const int signal = co_await signals.async_wait(asio::use_awaitable);
    spawn(io, warden.on_signal(signal));
  }
}

// Returns whether it is to start over.
Result<bool> serve(const Program& program, const DaemonSettings& settings, Credentials credentials,
                   uint64_t credentials_digest, const ServiceFactory& make) {
  asio::io_context io(1);
  asio::signal_set signals(io, SIGTERM, SIGINT, SIGHUP);
  release_signals();
  const auto lock = lock_data_dir(settings.data_dir, program.name);
  FABRICSCOPE_TRY(lock);

  Rejections rejections = {
      {"flooding", 0}, {"malformed", 0}, {"oversized", 0}, {"slow", 0}, {"unauthorized", 0}};
  http::Server server(io, credentials.gate,
                      {.limits = limits_of(program.part),
                       .on_rejected = [&](const char* why) { ++rejections[why]; }});
  const auto bound = server.listen(settings.listen);
  FABRICSCOPE_TRY(bound);
  spdlog::info("{} {} listens on {}{} and keeps its data in {}", program.name, kVersion,
               bound->text(), credentials.gate.tls ? " with TLS" : "", settings.data_dir.string());

  const auto service = make(io, credentials);
  FABRICSCOPE_TRY(service);
  Warden warden(io, program, settings, credentials, credentials_digest, **service);
  add_health_routes(server, program, **service, warden, rejections);
  (*service)->start(server);
  warden.start();
  spawn(io, follow_signals(io, signals, warden));
  io.run();
  if (warden.starts_over()) hold_signals();
  return warden.starts_over();
}

}  // namespace

void start_logging(const std::string& level) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("fabricscope"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %^%l%$ %v", spdlog::pattern_time_type::utc);
  spdlog::set_level(spdlog::level::from_str(level));
}

int run_daemon(const Program& program, const DaemonSettings& settings, const ServiceFactory& make) {
  const uint64_t digest = digest_of_credentials(settings);
  auto credentials = Credentials::load(program, settings);
  if (!credentials) return exit_with(kExitBadInput, program, credentials.error());
  if (settings.check_config) {
    if (const auto checked = check_reloadable(settings); !checked)
      return exit_with(kExitBadInput, program, checked.error());
    fmt::print("{}: the configuration is valid\n", program.name);
    return 0;
  }
  start_logging(settings.log_level);
  raise_descriptor_limit();
  // A closed log pipe must not end the daemon.
  std::signal(SIGPIPE, SIG_IGN);
  try {
    const auto again = serve(program, settings, std::move(*credentials), digest, make);
    if (again && !*again) return 0;
    return exit_with(kExitFailure, program, again ? start_over(settings) : again.error());
  } catch (const std::exception& error) {
    return exit_with(kExitFailure, program, {error.what()});
  }
}

}  // namespace fabricscope
