#pragma once

namespace tiletune::emulator {

/// A function with a stack of its own. `swapcontext` would make a system call at every switch, and a kernel switches at
/// every shuffle.
class Fiber {
 public:
  Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// Makes the next `resume` call `body`, which must never return.
  void reset(void (*body)());

  /// Runs the fiber until it calls `suspend`.
  void resume();
  void suspend();

 private:
  char* stack_;
  void* own_top_ = nullptr;
  void* caller_top_ = nullptr;
};

}  // namespace tiletune::emulator
