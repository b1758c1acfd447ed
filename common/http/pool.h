#pragma once

#include <cstddef>

namespace fabricscope::http {

// Something scarce that clients hold parts of. One may hold no more than stays free for the others,
// so a lone flooder gets half, and there is no limit to tune for a proxy that speaks for many.
class Pool {
 public:
  // What one client holds.
  struct Share {
    size_t held = 0;
  };

  // An amount taken from a pool, and given back on destruction. Both must outlive it.
  class Lease {
   public:
    Lease(Pool& pool, Share& share) : pool_(pool), share_(share) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { release(); }

    // In place of what it had. A client that holds nothing may overdraw a pool that has any room,
    // so that no message is too large ever to pass. It needs no room to hold up to `assured`.
    bool take(size_t amount, size_t capacity, size_t assured = 0) {
      release();
      const bool fits = share_.held == 0 ? pool_.used_ < capacity
                                         : pool_.used_ + share_.held + amount <= capacity;
      if (!fits && amount > 0 && share_.held + amount > assured) return false;
      amount_ = amount;
      pool_.used_ += amount;
      share_.held += amount;
      return true;
    }

   private:
    void release() {
      pool_.used_ -= amount_;
      share_.held -= amount_;
      amount_ = 0;
    }

    Pool& pool_;
    Share& share_;
    size_t amount_ = 0;
  };

  size_t used() const { return used_; }

 private:
  size_t used_ = 0;
};

}  // namespace fabricscope::http
