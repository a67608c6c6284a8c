// Attention, and rotary position embedding.
#include <cmath>
#include <limits>

#include "frontend/onnx/builders/control_flow.h"
#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/elementary.h"
#include "frontend/onnx/builders/heads.h"
#include "frontend/onnx/lowering.h"
#include "ir/analysis/constants.h"

namespace circlet::from_onnx {
namespace {

/// An operand as [batch, heads, tokens, size].
Expr heads_first(Call& call, size_t index, std::string_view count) {
  const Expr x = call.input(index);
  if (x.rank() != 4) return swap_heads_and_tokens(split_heads(x, call.get<int64_t>(count)));
  call.ignore({count});
  return x;
}

/// Which keys each query sees, and what is added to the scores of those. ONNX hides a key by adding -infinity, which
/// runtimes clamp and quantizers cannot scale. So the lowest float is added, and a map tells what is hidden.
class AttentionMask {
 public:
  explicit AttentionMask(Expr scores) : scores_(scores) {}

  void add(Expr bias) { bias_ = bias; }
  void allow_only(Expr visible) { allowed_ = allowed_ ? select(visible, allowed_, 0) : cast(visible, DType::F32); }

  /// As ONNX defines them, with infinities.
  Expr biased_scores() const {
    const Expr sum = masked(), biased = bias_ ? select(is_finite(bias_), sum, bias_) : sum;
    return allowed_ ? select(allowed_ > 0, biased, -INFINITY) : biased;
  }

  /// If a query `may_be_blind` and sees no key, its weights are 0.
  Expr weights(bool may_be_blind) const {
    const Expr plain = softmax(masked());
    if (!may_be_blind) return plain;
    const Expr visible = seen();
    if (allowed_ && bias_) {
      // The bias may be the lowest float too, and then the hidden keys have taken a share.
      const Expr kept = select(visible > 0, plain, 0), total = sum(kept, {-1});
      return kept / select(equal(total, 0), 1, total);
    }
    const Expr sees_any = reduce(Op::ReduceMax, visible, {-1}) > 0;
    return uniform_value(*sees_any.value()) == 1.0 ? plain : select(sees_any, plain, 0);
  }

 private:
  Expr masked() const {
    if (!allowed_) return affine(scores_, {}, bias_);
    return scores_ +
           select(allowed_ > 0, bias_ ? bias_ : scores_.builder().scalar(0), std::numeric_limits<float>::lowest());
  }

  /// 1 where a key is allowed and its bias is not -infinity, and 0 elsewhere.
  Expr seen() const {
    if (!bias_) return allowed_;
    const Expr is_negative = bias_ < 0;
    return select(is_negative & ~is_finite(bias_), 0, allowed_ ? allowed_ : scores_.builder().scalar(1));
  }

  Expr scores_, bias_, allowed_;
};

/// The mask, with zeros for the keys that it does not reach.
Expr lengthened(Expr mask, Expr keys) {
  Builder& builder = mask.builder();
  const Expr pads = concat({builder.ints(Ints(2 * mask.rank() - 1, 0)), dim_of(keys, 2) - dim_of(mask, -1)}, 0);
  return builder.add(Op::Pad, {cast(mask, DType::F32), reshape(pads, {mask.rank(), 2})});
}

/// From opset 24 on a mask may end before the keys do, and hides the rest.
AttentionMask given_mask(Call& call, Expr scores, Expr keys) {
  AttentionMask result(scores);
  const Expr mask = call.optional_input(3);
  if (!mask) return result;
  const bool is_short = call.opset() >= 24 && mask.dim(-1) != keys.dim(2);
  const Expr whole = is_short ? lengthened(mask, keys) : mask;
  if (mask.dtype() == DType::Bool) {
    result.allow_only(is_short ? whole > 0 : whole);
  } else {
    result.add(cast(whole, DType::F32));
    if (is_short) result.allow_only(positions(scores, 3) < dim_of(mask, -1));
  }
  return result;
}

std::vector<Expr> lower_attention(Call& call) {
  const Expr q = heads_first(call, 0, "q_num_heads");
  const Expr past_keys = call.optional_input(4), past_values = call.optional_input(5), given = call.optional_input(6);
  require(!past_keys == !past_values && !(past_keys && given), "it takes both past tensors, or nonpad_kv_seqlen");
  const auto after = [](Expr past, Expr x) { return past ? concat({past, x}, 2) : x; };
  const Expr k = after(past_keys, heads_first(call, 1, "kv_num_heads"));
  const Expr v = after(past_values, heads_first(call, 2, "kv_num_heads"));

  const std::optional<float> scale = call.find<float>("scale");
  const float cap = call.number("softcap", 0);
  const Expr products = grouped_matmul(q * (scale ? *scale : 1 / std::sqrt(q.dim(3).value())), k, true);
  const Expr scores = cap > 0 ? tanh(products / cap) * cap : products;

  AttentionMask mask = given_mask(call, scores, k);
  const Expr lengths = given ? unsqueeze(cast(given, DType::I32), {1, 2, 3}) : Expr();
  if (lengths) mask.allow_only(positions(scores, 3) < lengths);
  const int64_t left = call.integer("left_window_size", -1), widest_right = call.integer("right_window_size", -1);
  const int64_t right = call.flag("is_causal") ? 0 : widest_right;
  if (left >= 0 || right >= 0) {
    Expr query = positions(q, 2);
    if (past_keys) query = query + dim_of(past_keys, 2);
    if (lengths) query = query + (lengths - dim_of(q, 2));
    const Expr key = positions(scores, 3);
    if (left >= 0) mask.allow_only(query - key <= left);
    if (right >= 0) mask.allow_only(key - query <= right);
  }

  call.ignore({"softmax_precision"});
  const Expr weights = mask.weights(call.optional_input(3) || lengths || left >= 0);
  const Expr y = grouped_matmul(weights, v, false);
  const std::vector<Expr> stages{products, scores, mask.biased_scores(), weights};
  const int64_t stage = call.integer("qk_matmul_output_mode", 0);
  require(0 <= stage && stage < std::ssize(stages), "there is no qk_matmul_output_mode {}", stage);
  return {call.input(0).rank() == 4 ? y : merge_heads(swap_heads_and_tokens(y)), k, v, stages[stage]};
}

/// Each head keeps a matrix, which each token may decay before adding the outer product of its key and value.
std::vector<Expr> lower_linear_attention(Call& call) {
  Builder& builder = call.builder();
  const int64_t key_heads = call.get<int64_t>("kv_num_heads"), value_heads = call.integer("v_num_heads", 0);
  const int64_t heads = value_heads == 0 ? key_heads : value_heads;
  const Expr v = split_heads(call.input(2), heads), past = call.optional_input(3);
  const auto shared = [&](Expr x) {
    if (heads == key_heads) return x;
    require(heads % key_heads == 0, "{} heads cannot share {}", heads, key_heads);
    const int64_t sharers = heads / key_heads;
    return gather(x, count_to(builder.ints({heads})) / sharers, 2);
  };
  const Expr k = shared(split_heads(call.input(1), key_heads));
  const Expr q = shared(split_heads(call.input(0), call.get<int64_t>("q_num_heads")));
  const std::string_view rule = call.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const Expr fading = rule.starts_with("gated") ? exp(split_heads(call.input(4), heads)) : Expr();
  const Expr rates = rule.ends_with("delta") ? unsqueeze(call.input(5), {3}) : Expr();
  call.ignore({"chunk_size"});

  const Expr first =
      past ? past : broadcast_to(builder.scalar(0, v.dtype()), {v.dim(0), heads, k.dim(3), v.dim(3)}, {v});
  const LoopValues last = repeat(call, dim_of(v, 1), {{first}}, [&](Expr time, const std::vector<Expr>& state) {
    const auto row = [&](Expr x) { return unsqueeze(gather(x, time, 1), {2}); };
    const auto column = [&](Expr x) { return unsqueeze(gather(x, time, 1), {3}); };
    const Expr faded = fading ? state[0] * column(fading) : state[0];
    Expr value = row(v);
    if (rates) value = value - matmul(row(k), faded);
    if (rates) value = value * row(rates);
    const Expr memory = faded + column(k) * value;
    LoopValues next{{memory}, {squeeze(grouped_matmul(row(q), memory, false), {2})}};
    if (call.wants_output(2)) next.rows.push_back(memory);
    return next;
  });
  const auto batch_first = [](Expr rows) { return transpose(rows, move_axis(0, 1, rows.rank())); };
  const float scale = call.number("scale", 0);
  const Expr y = merge_heads(batch_first(last.rows[0])) * (scale != 0 ? scale : 1 / std::sqrt(k.dim(3).value()));
  return {y, last.state[0], call.wants_output(2) ? batch_first(last.rows[1]) : Expr()};
}

Expr lower_rotary_embedding(Call& call) {
  const Expr given = call.input(0), ids = call.optional_input(3);
  const int64_t heads = call.integer("num_heads", 0), part = call.integer("rotary_embedding_dim", 0);
  const Expr x = given.rank() == 4 ? given : split_heads(given, heads);
  const int64_t size = x.dim(3).value(), half = (part == 0 ? size : part) / 2;
  require(0 < half && 2 * half <= size, "it cannot rotate {} of {} elements", 2 * half, size);
  const auto table = [&](Expr cache) {
    const Expr rows = ids ? gather(cache, from_start(ids, cache, {0}), 0) : cache;
    require(rows.rank() == 3 && may_equal(rows.dim(2), half), "{} does not hold {} angles a token", rows.shape(), half);
    return unsqueeze(rows, {given.rank() == 4 ? 1 : 2});
  };
  const Expr cosine = table(call.input(1)), sine = table(call.input(2));
  const Expr y = rotate(x, cosine, sine, call.flag("interleaved"));
  return given.rank() == 4 ? y : merge_heads(y);
}

}  // namespace

Lowerings attention_lowerings() {
  return {
      {"Attention", lower_attention, "Static head counts and head sizes."},
      {"LinearAttention", lower_linear_attention, "A static head size."},
      {"RotaryEmbedding", lower_rotary_embedding, "A static head size."},
  };
}

}  // namespace circlet::from_onnx
