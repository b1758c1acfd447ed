#include "agent/nics/scanner.h"

#include <mutex>
#include <thread>

#include <boost/asio/post.hpp>
#include <spdlog/spdlog.h>

#include "agent/nics/management.h"

namespace fabricscope::agent {
namespace {

// A reading takes milliseconds.
constexpr Duration kScanOverdueAfter = 5s;

}  // namespace

// Nothing waits for the thread, so this holds all that it uses.
struct Scanner::Shared {
  Shared(asio::io_context& loop, const Config& config)
      : sysfs_root(config.sysfs_root),
        nccl_conf(config.nccl_conf),
        excluded(config.selection.excluded),
        management(config.daemon.collector.host),
        io(&loop) {}

  Inventory read(bool finds_management) {
    Inventory inventory{read_interfaces(sysfs_root), read_rdma_ports(sysfs_root, excluded),
                        read_nccl_settings(nccl_conf)};
    if (finds_management)
      inventory.management_interface = management.interface_among(inventory.interfaces);
    return inventory;
  }

  void post(std::function<void()> work) {
    const std::lock_guard lock(mutex);
    if (io != nullptr) asio::post(*io, std::move(work));
  }

  const std::filesystem::path sysfs_root;
  const std::filesystem::path nccl_conf;
  const std::vector<std::string> excluded;
  ManagementRoute management;
  std::mutex mutex;
  asio::io_context* io;  // null once the scanner has gone
};

Scanner::Scanner(asio::io_context& io, const Config& config, std::function<void(Inventory)> on_read)
    : shared_(std::make_shared<Shared>(io, config)), on_read_(std::move(on_read)) {}

Scanner::~Scanner() {
  const std::lock_guard lock(shared_->mutex);
  shared_->io = nullptr;
}

Task<> Scanner::scan(bool finds_management) {
  finds_management_ = finds_management;
  is_wanted_ = true;
  if (!is_reading_) begin();
  if (is_stuck_) co_return;
  co_await idle_.wait(kScanOverdueAfter);
  if (is_reading_ && !std::exchange(is_stuck_, true)) {
    spdlog::error(
        "reading this host's NICs from {} has been blocked for {}; probing and reports go "
        "on, but no change of a NIC is noticed",
        shared_->sysfs_root.string(), format_duration(kScanOverdueAfter));
  }
}

void Scanner::begin() {
  is_wanted_ = false;
  is_reading_ = true;
  std::thread([this, shared = shared_, finds_management = finds_management_] {
    try {
      shared->post([this, inventory = shared->read(finds_management)] { finish(inventory); });
    } catch (...) {
      shared->post([thrown = std::current_exception()] { std::rethrow_exception(thrown); });
    }
  }).detach();
}

void Scanner::finish(Inventory inventory) {
  is_reading_ = false;
  if (std::exchange(is_stuck_, false)) spdlog::info("this host's NICs can be read again");
  // What it read may be older than what prompted the second call.
  if (is_wanted_) return begin();
  on_read_(std::move(inventory));
  idle_.notify();
}

}  // namespace fabricscope::agent
