#include <gmock/gmock.h>
#include <google/protobuf/empty.pb.h>

#include "common/daemon/event_loop.h"
#include "common/http/client.h"
#include "common/http/rota.h"
#include "common/http/server.h"

namespace fabricscope::http {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Le;

TEST(Rota, SpreadsAFleetEvenlyAndSoTheShareOfAServerThatFails) {
  std::vector<int> homes(3);
  std::vector<int> refuges(2);
  for (uint32_t agent = 0; agent < 3000; ++agent) {
    Rota rota(3, agent);
    ++homes[rota.current()];
    if (rota.current() != 2) continue;
    rota.move_on(Time());
    ++refuges.at(rota.current());
  }
  EXPECT_THAT(homes, Each(AllOf(Ge(900), Le(1100))));
  EXPECT_THAT(refuges, Each(AllOf(Ge(420), Le(580))));
}

TEST(Rota, AFleetComesHomeOverHalfAMinuteAndOnlyIfItKeepsOne) {
  std::vector<int> home_after(3);
  for (uint32_t agent = 0; agent < 1000; ++agent) {
    Rota rota(3, agent);
    const size_t home = rota.current();
    rota.move_on(Time());
    rota.begin_call(Time(1h));
    ASSERT_NE(rota.current(), home);
    rota.keep_home();
    for (int step = 0; step < 3; ++step) {
      rota.begin_call(Time(30s + step * 15s));
      home_after[step] += rota.current() == home ? 1 : 0;
    }
  }
  EXPECT_THAT(home_after, ::testing::ElementsAre(0, AllOf(Ge(420), Le(580)), 1000));
}

class Failover : public ::testing::Test {
 protected:
  struct Stand {
    Response reply{200, kProtobuf, ""};
    int asked = 0;
    std::unique_ptr<Server> server;
  };

  Failover() {
    std::vector<Url> urls;
    for (Stand& it : stands_) {
      it.server = std::make_unique<Server>(io_, gate_, ServerOptions{.on_rejected = [](auto) {}});
      it.server->route("POST", "/it", [&it](const Request&) {
        ++it.asked;
        return it.reply;
      });
      urls.push_back({"127.0.0.1", it.server->listen(*ListenAddress::parse("127.0.0.1:0"))->port});
    }
    peer_ = {.url = urls[0], .others = {urls[1], urls[2]}};
  }

  static Task<> post(Client& client, std::string target, std::optional<CallResult>& result) {
    google::protobuf::Empty empty;
    result = co_await client.post(target, empty, empty, 5s);
  }

  CallResult call(Client& client, const std::string& target = "/it") {
    std::optional<CallResult> result;
    spawn(io_, post(client, target, result));
    while (!result) io_.run_one();
    return *result;
  }

  int asked() const { return stands_[0].asked + stands_[1].asked + stands_[2].asked; }

  asio::io_context io_;
  Gate gate_;
  std::array<Stand, 3> stands_;
  Peer peer_;
};

TEST_F(Failover, ACallFindsTheOneThatServesItAndStaysThere) {
  stands_[0].reply = refusal(503, "no store");
  stands_[1].reply = refusal(421, "not the owner");
  Client client(io_, peer_);
  ASSERT_TRUE(call(client));
  const int so_far = asked();
  ASSERT_TRUE(call(client));
  EXPECT_EQ(asked(), so_far + 1);
  EXPECT_EQ(stands_[2].asked, 2);
}

TEST_F(Failover, WhenAllFailItSaysWhyOfEach) {
  for (Stand& it : stands_) it.reply = refusal(421, "not the owner");
  stands_[1].reply = refusal(503, "no store");
  Client client(io_, peer_);
  const CallResult called = call(client);
  ASSERT_FALSE(called);
  EXPECT_EQ(asked(), 3);
  EXPECT_THAT(called.error().message, AllOf(HasSubstr(peer_.url.authority() + ": not the owner"),
                                            HasSubstr(peer_.others[0].authority() + ": no store")));
}

TEST_F(Failover, ARefusalOfTheRequestOrOfLoadGoesNoFurther) {
  Client client(io_, peer_);
  for (Stand& it : stands_) it.reply = refusal(400, "malformed");
  EXPECT_EQ(call(client).error().status, 400);
  for (Stand& it : stands_) it.reply = {503, "", "", {{"Retry-After", "7"}}};
  EXPECT_EQ(call(client).error().retry_after, 7s);
  EXPECT_EQ(asked(), 2);
}

TEST_F(Failover, OneThatKeepsAHomeLeavesTheNextToItsNextPost) {
  for (Stand& it : stands_) it.reply = refusal(503, "no store");
  Client client(io_, peer_);
  client.keep_home();
  for (int calls = 1; calls <= 3; ++calls) {
    EXPECT_FALSE(call(client));
    EXPECT_EQ(asked(), calls);
  }
  for (const Stand& it : stands_) EXPECT_EQ(it.asked, 1);
}

Task<> withhold(Response& response) {
  response = refusal(409, "withheld");
  co_return;
}

TEST_F(Failover, RoutesThatAreTakenOnLaterAreFilteredAndTheEarlierOnesNot) {
  peer_.others.clear();
  Server& server = *stands_[0].server;
  Client client(io_, peer_);
  server.answer_unknown_routes(refusal(421, "not yet"));
  EXPECT_EQ(call(client, "/later").error().status, 421);
  server.filter_later_routes(withhold);
  for (const char* path : {"/it", "/later"})
    server.route("POST", path, [](const Request&) { return Response{200, kProtobuf, ""}; });
  EXPECT_EQ(call(client, "/later").error().message, "withheld");
  EXPECT_TRUE(call(client));
}

}  // namespace
}  // namespace fabricscope::http
