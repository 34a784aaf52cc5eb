#include "problems/gemm/activations.hpp"

#include <numbers>

#include "problems/gemm/epilogue.hpp"

namespace tiletune::gemm {

int activation_of(expression::Graph& graph, std::string_view name, int x) {
  using expression::Op;
  const auto number = [&](double value) { return graph.constant(expression::rounded(value, graph.type())); };
  const auto times = [&](double factor, int node) { return graph.apply(Op::multiply, number(factor), node); };
  const auto one_plus = [&](int node) { return graph.apply(Op::add, number(1), node); };
  const auto approximately = [&](Op op, int a, int b = 0) {
    return graph.add({.op = op, .operands = {a, b}, .member = Epilogue::approximate});
  };

  if (name == "relu") {
    const int zero = number(0);
    return graph.apply(Op::select, graph.apply(Op::less, x, zero), zero, x);  // NaN stays NaN
  }
  if (name == "silu" || name == "sigmoid") {
    const int denominator = one_plus(approximately(Op::exp, graph.apply(Op::negate, x)));
    return approximately(Op::divide, name == "silu" ? x : number(1), denominator);
  }
  // Each node is made in a statement of its own, so that their order is the same under every compiler.
  const int half = times(0.5, x);
  if (name == "gelu")
    return graph.apply(Op::multiply, half, one_plus(approximately(Op::erf, times(std::numbers::sqrt2 / 2, x))));
  const int linear = times(std::numbers::sqrt2 * std::numbers::inv_sqrtpi, x), one = number(1);
  const int cubic = graph.apply(Op::multiply, linear, graph.apply(Op::fma, times(0.044715, x), x, one));
  return graph.apply(Op::multiply, half, one_plus(approximately(Op::tanh, cubic)));
}

}  // namespace tiletune::gemm
