#include <arpa/inet.h>
#include <poll.h>

#include <boost/asio/post.hpp>
#include <gmock/gmock.h>

#include "common/base/files.h"
#include "common/http/server.h"

namespace fabricscope::http {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr uint32_t kFlooder = 0x7f000002;
constexpr uint32_t kBystander = 0x7f000003;
constexpr std::string_view kSmallRequest = "GET /small HTTP/1.1\r\n\r\n";

// The server runs on the test's own thread, whenever that waits.
class ServerLimit : public ::testing::Test {
 protected:
  void start(ServerLimits limits) {
    server_ = std::make_unique<Server>(
        io_, gate_, ServerOptions{limits, [this](const char* why) { ++rejected_[why]; }});
    server_->route("GET", "/small", [this](const Request& request) {
      served_ += request.parameter("mark");
      return Response();
    });
    server_->route("GET", "/large", [](const Request&) {
      return Response{200, "text/plain", std::string(32 << 20, 'x')};
    });
    server_->route("POST", "/take", [](const Request&) { return Response(); });
    server_->route(
        "GET", "/open", [](const Request&) { return Response(); }, Access::kOpen);
    port_ = server_->listen(ListenAddress::parse("127.0.0.1:0").value()).value().port;
  }

  int dial(uint32_t from, std::string_view bytes = "") {
    const int socket = sockets_.emplace_back(::socket(AF_INET, SOCK_STREAM, 0)).get();
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(from)}};
    EXPECT_EQ(::bind(socket, reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    address = {.sin_family = AF_INET, .sin_port = htons(port_), .sin_addr = {htonl(0x7f000001)}};
    EXPECT_EQ(::connect(socket, reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    say(socket, bytes);
    return socket;
  }

  static void say(int socket, std::string_view bytes) {
    EXPECT_EQ(::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  }

  bool run_until(const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + 20s;
    while (!condition() && std::chrono::steady_clock::now() < deadline) io_.run_one_for(5ms);
    return condition();
  }

  // Empty if it was closed without one.
  std::string reply_on(int socket) {
    pollfd watched{.fd = socket, .events = POLLIN};
    if (!run_until([&] { return ::poll(&watched, 1, 0) > 0; })) return "no reply";
    std::string bytes(1024, '\0');
    bytes.resize(std::max<ssize_t>(::recv(socket, bytes.data(), bytes.size(), 0), 0));
    return bytes;
  }

  static auto is_reply(int status, const char* cause = "") {
    return AllOf(StartsWith("HTTP/1.1 " + std::to_string(status)), HasSubstr(cause));
  }

  asio::io_context io_;
  Gate gate_;
  std::unique_ptr<Server> server_;
  uint16_t port_ = 0;
  std::vector<Descriptor> sockets_;
  std::map<std::string, int> rejected_;
  std::string served_;
};

TEST_F(ServerLimit, ASlowHeaderIsToldSoAndAnIdleClientIsLeftAlone) {
  start({.header = 200ms});
  const int idle = dial(kBystander, kSmallRequest);
  EXPECT_THAT(reply_on(idle), is_reply(200));
  EXPECT_THAT(reply_on(dial(kFlooder, "GET /small HT")),
              is_reply(408, "the header did not arrive within 0.2 s"));
  say(idle, kSmallRequest);
  EXPECT_THAT(reply_on(idle), is_reply(200));
  EXPECT_EQ(rejected_["slow"], 1);
}

TEST_F(ServerLimit, ASlowBodyIsToldSoAndGivesUpItsRoom) {
  start({.transfer = 300ms});
  EXPECT_THAT(reply_on(dial(kFlooder, "POST /take HTTP/1.1\r\nContent-Length: 9000\r\n\r\nabc")),
              is_reply(408, "the body did not arrive within 0.3 s"));
  EXPECT_EQ(rejected_["slow"], 1);
  sockets_.clear();
  EXPECT_TRUE(run_until([&] { return server_->bytes_in_flight() + server_->connections() == 0; }));
}

TEST_F(ServerLimit, AClientThatNeverReadsIsDropped) {
  start({.transfer = 300ms});
  dial(kFlooder, "GET /large HTTP/1.1\r\n\r\n");
  EXPECT_TRUE(run_until([&] { return rejected_["slow"] == 1 && server_->connections() == 0; }));
  EXPECT_EQ(server_->bytes_in_flight(), 0);
}

TEST_F(ServerLimit, UnreadRepliesTakeNoMoreThanTheirClientsShare) {
  start({.bytes_in_flight = 80 << 20});
  EXPECT_THAT(reply_on(dial(kFlooder, "GET /large HTTP/1.1\r\n\r\n")), is_reply(200));
  EXPECT_THAT(reply_on(dial(kFlooder, "GET /large HTTP/1.1\r\n\r\n")), is_reply(429, "bytes"));
  EXPECT_EQ(server_->bytes_in_flight(), 32 << 20);
  EXPECT_THAT(reply_on(dial(kBystander, "GET /large HTTP/1.1\r\n\r\n")), is_reply(200));
}

TEST_F(ServerLimit, BodiesTakeNoMoreThanTheirClientsShare) {
  start({.bytes_in_flight = 4 << 20});
  const char* header =
      "POST /take HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1048576\r\n\r\n";
  EXPECT_THAT(reply_on(dial(kFlooder, header)), is_reply(100));
  EXPECT_THAT(reply_on(dial(kFlooder, header)), is_reply(100));
  EXPECT_THAT(reply_on(dial(kFlooder, header)), is_reply(429, "Retry-After: 1"));
  EXPECT_THAT(reply_on(dial(kBystander, header)), is_reply(100));
  EXPECT_EQ(rejected_["flooding"], 1);
}

TEST_F(ServerLimit, ARouteWithNoCredentialsTakesNoBody) {
  start({});
  EXPECT_THAT(reply_on(dial(kFlooder, "GET /open HTTP/1.1\r\nContent-Length: 9000\r\n\r\n")),
              is_reply(413, "/open takes no body"));
  EXPECT_EQ(rejected_["oversized"], 1);
}

TEST_F(ServerLimit, OneClientGetsHalfOfTheConnections) {
  start({.connections = 20});
  for (int held = 0; held < 10; ++held)
    EXPECT_THAT(reply_on(dial(kFlooder, kSmallRequest)), is_reply(200));
  EXPECT_THAT(reply_on(dial(kFlooder, kSmallRequest)), is_reply(429, "connections"));
  for (int more = 0; more < 100; ++more) dial(kFlooder);
  EXPECT_THAT(reply_on(dial(kBystander, kSmallRequest)), is_reply(200));
  EXPECT_EQ(server_->connections(), 11);
  EXPECT_GT(rejected_["flooding"], 1);
}

TEST_F(ServerLimit, NewcomersNeedNotWaitARoundEach) {
  start({});
  for (int count = 0; count < 50; ++count) dial(kBystander);
  int rounds = 0;
  const std::function<void()> count_round = [&] {
    ++rounds;
    if (server_->connections() < 50) asio::post(io_, count_round);
  };
  count_round();
  ASSERT_TRUE(run_until([&] { return server_->connections() == 50; }));
  io_.poll();
  EXPECT_LT(rounds, 20);
}

TEST_F(ServerLimit, AFloodOfRequestsWaitsItsTurnAndIsCutShort) {
  start({.waiting_requests = 20});
  std::vector<int> flood(30);
  for (int& socket : flood) socket = dial(kFlooder);
  const int bystander = dial(kBystander);
  ASSERT_TRUE(run_until([&] { return server_->connections() == flood.size() + 1; }));
  io_.poll();
  for (const int socket : flood) say(socket, "GET /small?mark=f HTTP/1.1\r\n\r\n");
  say(bystander, "GET /small?mark=b HTTP/1.1\r\n\r\n");
  EXPECT_THAT(reply_on(bystander), is_reply(200));
  EXPECT_LT(served_.find('b'), 5);
  EXPECT_THAT(reply_on(flood.front()), is_reply(200));
  EXPECT_THAT(reply_on(flood.back()), is_reply(429, "requests"));
}

}  // namespace
}  // namespace fabricscope::http
