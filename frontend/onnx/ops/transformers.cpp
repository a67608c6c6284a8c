// The attention and embedding operators that ONNX Runtime's transformer optimizer and model builder write.
#include <cmath>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/builders/heads.h"
#include "frontend/onnx/builders/indices.h"
#include "frontend/onnx/lowering.h"
#include "frontend/onnx/scope.h"

namespace circlet::from_onnx {
namespace {

Expr as_heads(Expr x, int64_t heads) { return x.rank() == 4 ? x : swap_heads_and_tokens(split_heads(x, heads)); }
Expr from_heads(Expr x) { return merge_heads(swap_heads_and_tokens(x)); }
Expr after_past(Expr past, Expr x) { return past ? concat({past, x}, 2) : x; }

/// The consecutive parts of the last axis that have these widths.
std::vector<Expr> parts_of(Expr packed, const Ints& widths) {
  return split_by_lengths(packed, -1, packed.builder().ints(widths));
}

Expr scaled_scores(Call& call, Expr q, Expr k) {
  const float scale = call.number("scale", 0);
  return grouped_matmul(q * (scale != 0 ? scale : 1 / std::sqrt(q.dim(3).value())), k, true);
}

/// Which keys count, from their number, from where they end and begin, or from a mask of ones and zeros.
Expr unpadded_keys(Expr mask, Expr scores) {
  require<Unsupported>(mask.rank() >= 1 && mask.rank() <= 3, "a mask of rank {} is not supported", mask.rank());
  if (mask.rank() > 1) return unsqueeze(mask, iota(1, 5 - mask.rank())) > 0;
  const auto for_each_sample = [](Expr list) { return unsqueeze(cast(list, DType::I32), {1, 2, 3}); };
  const Dim& batch = scores.dim(0);
  const Expr key = positions(scores, 3);
  if (mask.dim(0) != batch * 2) {
    require<Unsupported>(may_equal(mask.dim(0), batch), "a mask {} is not supported", mask.shape());
    return key < for_each_sample(mask);
  }
  const std::vector<Expr> ends = split(mask, 0, 2);
  return (key < for_each_sample(ends[0])) & (key >= for_each_sample(ends[1]));
}

/// Of operands that are [batch, heads, tokens, size].
Expr attend(Call& call, Expr q, Expr k, Expr v, Expr mask, Expr bias) {
  Expr scores = affine(scaled_scores(call, q, k), {}, bias);
  const Expr hidden = call.builder().scalar(call.number("mask_filter_value", -10000));
  if (mask) scores = scores + select(unpadded_keys(mask, scores), 0, hidden);
  if (call.flag("unidirectional")) {
    const Expr is_past = positions(scores, 3) <= positions(q, 2) + (dim_of(k, 2) - dim_of(q, 2));
    scores = scores + select(is_past, call.builder().scalar(0), std::numeric_limits<float>::lowest());
  }
  return from_heads(grouped_matmul(softmax(scores), v, false));
}

std::vector<Expr> lower_packed_attention(Call& call) {
  require<Unsupported>(!call.flag("do_rotary") && !call.flag("past_present_share_buffer"),
                       "do_rotary and past_present_share_buffer are not supported");
  call.ignore({"rotary_embedding_dim"});
  const Expr x = call.input(0), weights = call.input(1), bias = call.optional_input(2), past = call.optional_input(4);
  const Ints widths = call.ints("qkv_hidden_sizes", Ints(3, weights.dim(1).value() / 3));
  require(widths.size() == 3, "qkv_hidden_sizes needs three sizes");
  std::vector<Expr> qkv = parts_of(weights, widths);
  for (size_t i = 0; i < 3; ++i) {
    qkv[i] = as_heads(affine(matmul(x, qkv[i]), {}, bias ? parts_of(bias, widths)[i] : bias),
                      call.get<int64_t>("num_heads"));
    if (past && i > 0) qkv[i] = after_past(squeeze(split(past, 0, 2)[i - 1], {0}), qkv[i]);
  }
  const Expr y = attend(call, qkv[0], qkv[1], qkv[2], call.optional_input(3), call.optional_input(5));
  return {y, call.wants_output(1) ? concat({unsqueeze(qkv[1], {0}), unsqueeze(qkv[2], {0})}, 0) : Expr()};
}

std::vector<Expr> lower_multi_head_attention(Call& call) {
  const int64_t heads = call.get<int64_t>("num_heads");
  std::vector<Expr> qkv;
  for (size_t i = 0; i < 3; ++i) {
    const Expr given = call.optional_input(i);
    // Rank 5 is [batch, tokens, heads, parts, size].
    for (const Expr& part : given&& given.rank() == 5 ? split(given, 3, given.dim(3).value()) : std::vector{given}) {
      if (part) qkv.push_back(part.rank() == 5 ? merge_heads(squeeze(part, {3})) : part);
    }
  }
  require(qkv.size() == 3, "it needs a query, a key and a value");
  const Expr bias = call.optional_input(3);
  for (int64_t i = 0, begin = 0; i < 3; ++i) {
    // Keys and values that come in heads have their bias already.
    if (bias && qkv[i].rank() == 3) {
      const int64_t width = qkv[i].dim(2).value();
      qkv[i] = qkv[i] + slice(bias, 0, begin, begin + width);
      begin += width;
    }
    qkv[i] = after_past(i > 0 ? call.optional_input(5 + i) : Expr(), as_heads(qkv[i], heads));
  }
  return {attend(call, qkv[0], qkv[1], qkv[2], call.optional_input(4), call.optional_input(5)), qkv[1], qkv[2]};
}

/// `x` is [batch, heads, tokens, size], and `places` [batch, tokens].
Expr rotate_to(Expr x, Expr places, Expr cosines, Expr sines, bool interleaved) {
  return rotate(x, unsqueeze(gather(cosines, places, 0), {1}), unsqueeze(gather(sines, places, 0), {1}), interleaved);
}

Expr lower_runtime_rotary_embedding(Call& call) {
  const Expr given = call.input(0), ids = call.input(1), cosines = call.input(2);
  require<Unsupported>(call.number("scale", 1) == 1 && !call.flag("is_packed_batching"),
                       "scale and is_packed_batching are not supported");
  call.ignore({"rotary_embedding_dim"});
  const int64_t heads = call.integer("num_heads", 0);
  const Expr x =
      as_heads(given, heads > 0 || given.rank() == 4 ? heads : (given.dim(2) / (cosines.dim(1) * 2)).value());
  // A single id is that of the first token.
  const Expr places = ids.rank() == 2 ? ids : unsqueeze(count_to(dim_of(x, 2)) + cast(ids, DType::I32), {0});
  const Expr y = rotate_to(x, places, cosines, call.input(3), call.flag("interleaved"));
  return given.rank() == 4 ? y : from_heads(y);
}

/// Causal attention, in which each sample says by its length how much of the past it uses.
std::vector<Expr> lower_group_query_attention(Call& call) {
  const int64_t heads = call.get<int64_t>("num_heads"), groups = call.get<int64_t>("kv_num_heads");
  require<Unsupported>(!call.flag("smooth_softmax") || call.integer("smooth_softmax", 0) < 0,
                       "smooth_softmax is not supported");
  require(heads > 0 && groups > 0, "it has no heads");
  std::vector<Expr> qkv{call.input(0), call.optional_input(1), call.optional_input(2)};
  if (!qkv[1]) {
    const int64_t size = qkv[0].dim(2).value() / (heads + 2 * groups);
    qkv = parts_of(qkv[0], {heads * size, groups * size, groups * size});
  }
  Expr q = as_heads(qkv[0], heads), k = as_heads(qkv[1], groups);
  const Expr v = as_heads(qkv[2], groups), past_keys = call.optional_input(3), past_values = call.optional_input(4);
  const Expr tokens = dim_of(q, 2), room = past_keys ? dim_of(past_keys, 2) : call.builder().ints({0});
  const Expr lengths = reshape(cast(call.input(5), DType::I32), {q.dim(0), 1}, {q}) + 1;
  // A first prompt may be padded at its end.
  const Expr is_first = equal(reshape(cast(call.input(6), DType::I32), {1}), tokens);
  const bool is_unpadded = call.import().options.has_unpadded_cache;
  const Expr cached = is_unpadded ? reshape(room, {1, 1}) : select(is_first, 0, lengths - tokens);
  const Expr places = cached + count_to(tokens);
  const bool interleaved = call.flag("rotary_interleaved");
  if (const Expr cosines = call.optional_input(7), sines = call.optional_input(8), ids = call.optional_input(9);
      call.flag("do_rotary")) {
    q = rotate_to(q, ids ? ids : places, cosines, sines, interleaved);
    k = rotate_to(k, ids ? ids : places, cosines, sines, interleaved);
  }
  const Expr keys = after_past(past_keys, k), values = after_past(past_values, v);
  Expr scores = scaled_scores(call, q, keys);
  if (const float cap = call.number("softcap", 0); cap > 0) scores = tanh(scores / cap) * cap;

  const Expr row = count_to(dim_of(keys, 2)), is_new = row >= room;
  const Expr key = unsqueeze(select(is_new, row - room + cached, row), {1, 2}), query = unsqueeze(places, {1, 3});
  Expr is_seen = unsqueeze(is_new | (row < cached), {1, 2}) & (key <= query);
  if (const int64_t window = call.integer("local_window_size", -1); window >= 0)
    is_seen = is_seen & (query - key < static_cast<double>(window));
  const Expr weights =
      softmax(scores + select(is_seen, call.builder().scalar(0), std::numeric_limits<float>::lowest()));

  // The new rows follow those of the past that the sample uses.
  const Expr source = minimum(select(row < cached, row, row - cached + room), dim_of(keys, 2) - 1);
  const auto present = [&](Expr all) {
    if (is_unpadded) return all;
    return gather_at(all, {squeeze(positions(all, 0), {3}), squeeze(positions(all, 1), {3}), unsqueeze(source, {1})});
  };
  return {from_heads(grouped_matmul(weights, values, false)), present(keys), present(values)};
}

std::vector<Expr> lower_embed_layer_norm(Call& call) {
  const Expr ids = call.input(0), segments = call.optional_input(1), mask = call.optional_input(7),
             places = call.optional_input(8);
  call.ignore({"mask_index_type"});
  Expr total = gather(call.input(2), ids, 0) + gather(call.input(3), places ? places : count_to(dim_of(ids, 1)), 0);
  if (const Expr table = call.optional_input(4); segments && table) total = total + gather(table, segments, 0);
  const Expr y =
      normalize(total, {.axes = {2}, .epsilon = call.number("epsilon", 1e-12F)}, call.input(5), call.input(6));
  const Expr counted = mask ? cast(equal(mask, 1), DType::I32) : cast(ids, DType::I32) * 0;
  return {y, reduce(Op::Sum, counted, {1}, false), total};
}

}  // namespace

Lowerings transformer_lowerings() {
  return {
      {"com.microsoft.Attention", lower_packed_attention,
       "A mask of rank 1 to 3 that has one or two entries a sample if its rank is 1. No do_rotary or "
       "past_present_share_buffer."},
      {"com.microsoft.EmbedLayerNormalization", lower_embed_layer_norm},
      {"com.microsoft.GroupQueryAttention", lower_group_query_attention,
       "No smooth_softmax, attention_bias or head_sink. The present is always as long as the past and the new tokens "
       "together."},
      {"com.microsoft.MultiHeadAttention", lower_multi_head_attention,
       "A mask as for com.microsoft.Attention. No shared buffer for past and present."},
      {"com.microsoft.RotaryEmbedding", lower_runtime_rotary_embedding, "No scale or is_packed_batching."},
  };
}

}  // namespace circlet::from_onnx
