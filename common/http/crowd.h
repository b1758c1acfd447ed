#pragma once

#include <list>
#include <map>
#include <memory>

#include <boost/asio/ip/address.hpp>
#include <boost/asio/steady_timer.hpp>

#include "common/http/async.h"
#include "common/http/pool.h"

namespace fabricscope::http {

// A server's clients, told apart by address, and what each of them holds.
class Crowd {
  struct Client {
    size_t members = 0;
    Pool::Share connections;
    Pool::Share bytes;
    bool has_turn = false;
    std::list<asio::steady_timer*> line;
  };

 public:
  // One connection. It shares the crowd, since one that is open at shutdown outlives its server.
  class Member {
   public:
    Member(std::shared_ptr<Crowd> crowd, const asio::ip::address& address);
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;
    ~Member();

    Pool::Lease connection() { return {crowd_->connections_, client_->second.connections}; }
    Pool::Lease bytes() { return {crowd_->bytes_, client_->second.bytes}; }
    // A place among the few connections that stay only to be told why they are refused.
    Pool::Lease refusal() { return {crowd_->refusals_, refusal_}; }

    // The client's requests that wait for their turn.
    size_t waiting() const { return client_->second.line.size(); }
    // Lets one request of a client through in each round of the loop, however many it has ready.
    Task<> take_turn();

   private:
    std::shared_ptr<Crowd> crowd_;
    std::map<asio::ip::address, Client>::iterator client_;
    Pool::Share refusal_;
  };

  size_t connections() const { return connections_.used(); }
  size_t bytes() const { return bytes_.used(); }

 private:
  std::map<asio::ip::address, Client> clients_;
  Pool connections_;
  Pool bytes_;
  Pool refusals_;
};

}  // namespace fabricscope::http
