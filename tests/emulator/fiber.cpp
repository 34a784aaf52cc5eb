#include "tests/emulator/fiber.hpp"

#include <sys/mman.h>

#include <cstddef>

#include "support/error.hpp"

/// Saves the registers that the x86-64 System V ABI makes a callee keep, and returns on the other stack.
extern "C" void tiletune_switch_stack(void** save_top, void* other_top);
asm(R"(
  .pushsection .text
  .type tiletune_switch_stack, @function
tiletune_switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace tiletune::emulator {
namespace {

/// Sanitised code has large frames. Pages that are never touched cost nothing. The odd page
/// keeps the tops of the stacks out of one another's cache sets.
constexpr std::size_t stack_bytes = (std::size_t{1} << 20) + 4096;

}  // namespace

Fiber::Fiber()
    : stack_(static_cast<char*>(mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0))) {
  if (stack_ == MAP_FAILED) throw failure("no memory for an emulated thread's stack");
}

Fiber::~Fiber() { munmap(stack_, stack_bytes); }

void Fiber::reset(void (*body)()) {
  constexpr int saved_registers = 6;
  void** top = reinterpret_cast<void**>(stack_ + stack_bytes);
  *--top = nullptr;  // where a call would have put the return address; it ends a backtrace
  *--top = reinterpret_cast<void*>(body);
  for (int saved = 0; saved < saved_registers; ++saved) *--top = nullptr;
  own_top_ = static_cast<void*>(top);
}

void Fiber::resume() { tiletune_switch_stack(&caller_top_, own_top_); }
void Fiber::suspend() { tiletune_switch_stack(&own_top_, caller_top_); }

}  // namespace tiletune::emulator
