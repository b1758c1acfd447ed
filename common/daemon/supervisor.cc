#include "common/daemon/supervisor.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdlib>

#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope {
namespace {

std::string_view from_environment(const char* name) {
  const char* value = ::secure_getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

void tell_supervisor(const std::string& state) {
  const std::string_view path = from_environment("NOTIFY_SOCKET");
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path[0] == '@') address.sun_path[0] = '\0';
  const Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ::sendto(socket.get(), state.data(), state.size(), MSG_DONTWAIT | MSG_NOSIGNAL,
           reinterpret_cast<const sockaddr*>(&address),
           static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size()));
}

Duration watchdog_limit() {
  if (parse_number<pid_t>(from_environment("WATCHDOG_PID")).value_or(::getpid()) != ::getpid())
    return {};
  return Duration(
      std::max<int64_t>(parse_number<int64_t>(from_environment("WATCHDOG_USEC")).value_or(0), 0));
}

}  // namespace fabricscope
