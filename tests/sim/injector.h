#pragma once

#include <deque>

#include "tests/sim/fault.h"
#include "tests/sim/world.h"

namespace fabricscope::sim {

// Counts from 1.
enum class FaultId : uint32_t {};

// Makes faults happen in a World, and undoes them. They may overlap.
class Injector {
 public:
  Injector(World& world, Dice dice) : world_(world), dice_(dice) {}
  Injector(const Injector&) = delete;
  Injector& operator=(const Injector&) = delete;

  // Throws for a kind of fault that its place cannot have.
  FaultId inject(const Fault& fault);
  // Does nothing for a fault that is over.
  void heal(FaultId id);
  void heal_all();

 private:
  struct Injected {
    Fault fault;
    uint64_t cause = 0;
    bool begun = false;
    bool over = false;
    bool down = false;
    bool withdrawn = false;
  };

  void begin(Injected& it, Time at);
  void end(Injected& it, Time at);
  // The event is dropped if the fault is over by then.
  void later(Injected& it, Time at, const Agenda::Event& event);
  void impair(const Injected& it, Impairment impairment);
  void lose(const Injected& it, Time from, Time until, double loss);
  void clump(Injected& it, Time after);
  void flap(Injected& it, Time at);
  void stall(Injected& it, Time at);
  void take_down(Injected& it, Time at);
  void bring_up(Injected& it, Time at);
  void set_withdrawn(Injected& it, bool withdrawn);
  void change_carriers(const Injected& it, int change);
  void misconfigure(const Injected& it, int change);

  World& world_;
  Dice dice_;
  std::deque<Injected> faults_;
};

}  // namespace fabricscope::sim
