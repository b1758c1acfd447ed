// The least that a prober can do: send datagrams, answer others', and count the answers.
//   bare_loop PORT PER_SECOND PER_WAKE_UP SECONDS BYTES SOURCE=TARGET...
// It prints how many probes were answered. Addresses are IPv4.
#include <arpa/inet.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <map>
#include <string>
#include <system_error>
#include <vector>

namespace {

using Clock = std::chrono::system_clock;
using std::chrono::microseconds;

struct Pair {
  int socket;
  sockaddr_in target;
};

int checked(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

sockaddr_in address_of(const std::string& text, int port) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(static_cast<uint16_t>(port))};
  if (::inet_pton(AF_INET, text.c_str(), &address.sin_addr) != 1)
    throw std::invalid_argument(text + " is no address");
  return address;
}

class Loop {
 public:
  Loop(int port, size_t bytes, const std::vector<std::string>& pairs) : packet_(bytes) {
    std::map<std::string, int> sockets;
    for (const std::string& it : pairs) {
      const std::string source = it.substr(0, it.find('='));
      if (!sockets.contains(source)) sockets[source] = open(address_of(source, port));
      pairs_.push_back({sockets[source], address_of(it.substr(it.find('=') + 1), port)});
    }
  }

  void probe() {
    const Pair& pair = pairs_[turn_++ % pairs_.size()];
    send(pair.socket, kProbe, pair.target);
  }

  void listen(microseconds limit) {
    std::array<epoll_event, 16> events;
    const timespec wait{limit.count() / 1'000'000, limit.count() % 1'000'000 * 1000};
    const int count = ::epoll_pwait2(epoll_, events.data(), events.size(), &wait, nullptr);
    for (int at = 0; at < count; ++at) {
      sockaddr_in from{};
      socklen_t length = sizeof from;
      if (::recvfrom(events[at].data.fd, packet_.data(), packet_.size(), 0,
                     reinterpret_cast<sockaddr*>(&from), &length) <= 0) {
        continue;
      }
      if (packet_[0] == kProbe) {
        send(events[at].data.fd, kAnswer, from);
      } else {
        ++answered_;
      }
    }
  }

  size_t answered() const { return answered_; }

 private:
  static constexpr char kProbe = 1;
  static constexpr char kAnswer = 2;

  int open(const sockaddr_in& address) const {
    const int fd = checked(::socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0), "socket");
    checked(::bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
    epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
    checked(::epoll_ctl(epoll_, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
    return fd;
  }

  void send(int socket, char kind, const sockaddr_in& to) {
    packet_[0] = kind;
    ::sendto(socket, packet_.data(), packet_.size(), 0, reinterpret_cast<const sockaddr*>(&to),
             sizeof to);
  }

  int epoll_ = checked(::epoll_create1(0), "epoll_create1");
  std::vector<char> packet_;
  std::vector<Pair> pairs_;
  size_t turn_ = 0;
  size_t answered_ = 0;
};

void run(const std::vector<std::string>& words) {
  if (words.size() < 7) throw std::invalid_argument("too few arguments");
  const int per_wake_up = std::stoi(words[3]);
  const microseconds beat(1'000'000 * per_wake_up / std::stoi(words[2]));
  const auto end = Clock::now() + std::chrono::seconds(std::stoi(words[4]));
  Loop loop(std::stoi(words[1]), std::stoul(words[5]), {words.begin() + 6, words.end()});
  // Hosts keep the same beat, as agents do, but halfway between the agents' beats.
  auto due = Clock::now();
  due += beat + beat / 2 - due.time_since_epoch() % beat;
  for (auto now = Clock::now(); now < end; now = Clock::now()) {
    for (; due <= now; due += beat) {
      for (int sent = 0; sent < per_wake_up; ++sent) loop.probe();
    }
    loop.listen(std::max(microseconds(), std::chrono::ceil<microseconds>(due - Clock::now())));
  }
  std::printf("%zu\n", loop.answered());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run({argv, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bare_loop: %s\n", error.what());
    return 2;
  }
}
