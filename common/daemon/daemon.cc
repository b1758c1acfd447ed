#include "common/daemon/daemon.h"

#include <sys/resource.h>

#include <boost/asio/signal_set.hpp>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "common/base/files.h"
#include "common/base/version.h"
#include "common/daemon/event_loop.h"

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

void add_health_routes(http::Server& server, const Program& program, const Service& service,
                       const Rejections& rejections) {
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
    service.describe(scrape);
    return http::Response{200, "text/plain; version=0.0.4; charset=utf-8", scrape.text()};
  });
}

Task<> stop_on_signal(asio::io_context& io, asio::signal_set& signals, Service& service) {
  int signal = 0;
  while ((signal = co_await signals.async_wait(asio::use_awaitable)) == SIGHUP) service.reload();
  spdlog::info("stopping on {}", signal == SIGTERM ? "SIGTERM" : "SIGINT");
  co_await service.stop();
  io.stop();
}

Result<> serve(const Program& program, const DaemonSettings& settings, const ServiceFactory& make) {
  asio::io_context io(1);
  asio::signal_set signals(io, SIGTERM, SIGINT, SIGHUP);
  const auto lock = lock_data_dir(settings.data_dir, program.name);
  FABRICSCOPE_TRY(lock);

  Rejections rejections = {{"malformed", 0}, {"oversized", 0}, {"unauthorized", 0}};
  http::Server server(
      io, {.token = settings.token, .on_rejected = [&](const char* why) { ++rejections[why]; }});
  const auto bound = server.listen(settings.listen);
  FABRICSCOPE_TRY(bound);
  spdlog::info("{} {} listens on {} and keeps its data in {}", program.name, kVersion,
               bound->text(), settings.data_dir.string());

  const auto service = make(io);
  FABRICSCOPE_TRY(service);
  add_health_routes(server, program, **service, rejections);
  (*service)->start(server);
  spawn(io, stop_on_signal(io, signals, **service));
  io.run();
  return {};
}

}  // namespace

void start_logging(const std::string& level) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("fabricscope"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %^%l%$ %v", spdlog::pattern_time_type::utc);
  spdlog::set_level(spdlog::level::from_str(level));
}

int run_daemon(const Program& program, const DaemonSettings& settings, const ServiceFactory& make) {
  if (settings.check_config) {
    fmt::print("{}: the configuration is valid\n", program.name);
    return 0;
  }
  start_logging(settings.log_level);
  raise_descriptor_limit();
  // A closed log pipe must not end the daemon.
  std::signal(SIGPIPE, SIG_IGN);
  try {
    const auto result = serve(program, settings, make);
    return result ? 0 : exit_with(kExitFailure, program, result.error());
  } catch (const std::exception& error) {
    return exit_with(kExitFailure, program, {error.what()});
  }
}

}  // namespace fabricscope
