#include "common/daemon/own_name.h"

#include <unistd.h>

#include <array>

#include "common/base/text.h"

namespace fabricscope {

std::string name_of_daemon(const DaemonSettings& settings) {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  return fmt::format("{}:{}", printable(host.data()), settings.listen.port);
}

}  // namespace fabricscope
