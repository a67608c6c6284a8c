// Part of simd.cpp: functions of one element and of two.

template <class Formula>
void map_elements(const float* x, float* y, int64_t length) {
  for_each_pack<4>(length, [&]<class P>(int64_t i) CIRCLET_INLINED { Formula()(P::load(x + i)).store(y + i); });
}

template <class Formula>
void combine_rows(const CombineTask& task) {
  const auto combine = [&](auto a_repeats, auto b_repeats) CIRCLET_INLINED {
    const Clamp clamp = task.clamp;
    for (int64_t row = 0; row < task.rows; ++row) {
      const float *a = task.a.rows[row], *b = task.b.rows[row], only_a = *a, only_b = *b;
      float* y = task.y[row];
      for_each_pack<2>(task.length, [&]<class P>(int64_t i) CIRCLET_INLINED {
        const P result = Formula()(a_repeats ? P(only_a) : P::load(a + i), b_repeats ? P(only_b) : P::load(b + i));
        (clamp == Clamp() ? result : clamped(result, clamp)).store(y + i);
      });
    }
  };
  if (task.a.repeats) return combine(std::true_type(), std::false_type());
  if (task.b.repeats) return combine(std::false_type(), std::true_type());
  combine(std::false_type(), std::false_type());
}

template <class Formula>
MapLoop mapping(Formula) {
  return map_elements<Formula>;
}

template <class Formula>
CombineLoop combining(Formula) {
  return combine_rows<Formula>;
}

#define CIRCLET_OF_X(formula) mapping([]<class P>(P x) CIRCLET_INLINED { return formula; })
#define CIRCLET_OF_A_AND_B(formula) combining([]<class P>(P a, P b) CIRCLET_INLINED { return formula; })

MapLoop map_loop(Op op, bool approximate) {
  switch (op) {
    case Op::Abs: return CIRCLET_OF_X(abs(x));
    case Op::Exp: return CIRCLET_OF_X(exp(x));
    case Op::Gelu: return approximate ? CIRCLET_OF_X(gelu_by_tanh(x)) : CIRCLET_OF_X(gelu(x));
    case Op::HardSwish: return CIRCLET_OF_X(x * (clamped(x + 3, {0, 6}) / 6));
    case Op::Logistic: return CIRCLET_OF_X(logistic(x));
    case Op::Neg: return CIRCLET_OF_X(-x);
    case Op::Relu: return CIRCLET_OF_X(if_at_most(x, 0, 0, x));
    case Op::Relu6: return CIRCLET_OF_X(clamped(x, {0, 6}));
    case Op::Rsqrt: return CIRCLET_OF_X(P(1) / sqrt(x));
    case Op::Sqrt: return CIRCLET_OF_X(sqrt(x));
    case Op::Square: return CIRCLET_OF_X(x * x);
    case Op::Swish: return CIRCLET_OF_X(x * logistic(x));
    case Op::Tanh: return CIRCLET_OF_X(tanh(x));
    default: return nullptr;
  }
}

CombineLoop combine_loop(Op op) {
  switch (op) {
    case Op::Add: return CIRCLET_OF_A_AND_B(a + b);
    case Op::Sub: return CIRCLET_OF_A_AND_B(a - b);
    case Op::Mul: return CIRCLET_OF_A_AND_B(a * b);
    case Op::Div: return CIRCLET_OF_A_AND_B(a / b);
    case Op::Maximum: return CIRCLET_OF_A_AND_B(maximum(a, b));
    case Op::Minimum: return CIRCLET_OF_A_AND_B(minimum(a, b));
    default: return nullptr;
  }
}

#undef CIRCLET_OF_X
#undef CIRCLET_OF_A_AND_B
