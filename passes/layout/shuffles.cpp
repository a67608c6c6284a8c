// Pixel and channel shuffles that are decomposed into RESHAPE, TRANSPOSE, RESHAPE. Each becomes Circle's operator for
// the pixels and a GATHER for the channels, but only if that GATHER can then be folded into weights.

#include "passes/layout/layout.h"
#include "passes/layout/permutations.h"
#include "passes/layout/stream.h"

namespace circlet {
namespace {

/// For a TRANSPOSE of `shape` that keeps `pixel_axes` in order and puts them first, how it permutes the rest.
std::optional<Ints> shuffle_permutation(Builder& builder, const Shape& shape, const Ints& perm,
                                        const Ints& pixel_axes) {
  const Ints channel_axes = other_axes(pixel_axes, shape.rank()), inner = permutation_without(perm, pixel_axes);
  const Ints expected = concatenated(pixel_axes, gathered(channel_axes, inner));
  if (effective_permutation(perm, shape) != effective_permutation(expected, shape)) return std::nullopt;
  const Shape dims = gathered(shape, channel_axes);
  return transpose(reshape(builder.ints(iota(0, dims.elements().value())), dims), inner).ints();
}

/// The same for the TRANSPOSE that takes a `wide` image, reshaped to `blocks`, to a `deep` one.
std::optional<Ints> block_permutation(Builder& builder, const Shape& wide, const Shape& blocks, const Ints& perm,
                                      const Shape& deep) {
  const Dim block = wide[1] / deep[1];
  const Shape split{deep[0], deep[1], block, deep[2], block, wide[3]};
  if (!block.is_static() || block.value() < 2 || wide != Shape{deep[0], deep[1] * block, deep[2] * block, wide[3]})
    return {};
  const std::optional<Ints> crossed = permutation_across_reshape(perm, blocks, split);
  return crossed ? shuffle_permutation(builder, split, *crossed, {0, 1, 3}) : std::nullopt;
}

bool can_permute(Expr x, const Node& bridge) { return ChannelStream(x.value(), &bridge).blocker().empty(); }

Expr permuted(Expr x, const Ints& perm) { return is_identity(perm) ? x : gather(x, x.builder().ints(perm), -1); }

}  // namespace

Rule recognize_shuffle() {
  const Pattern source = m_any(), perm = m_constant();
  const Pattern split = m_reshape(source).used_once(), shuffled = m_transpose(split, perm).used_once();
  return {"recognize_shuffle", m_reshape(shuffled), [=](const Match& m) -> Rewrite {
            const Expr x = m[source], y = m.result();
            if (x.rank() != 4 || y.rank() != 4 || x.shape().elements() == 0) return {};
            Builder& builder = m.builder();
            const Shape& blocks = m[split].shape();
            const Ints forward = m[perm].ints();
            if (const auto channels = block_permutation(builder, x.shape(), blocks, forward, y.shape())) {
              if (!is_identity(*channels) && !can_permute(y, m.root())) return {};
              return permuted(apply(Op::SpaceToDepth, x, {attr::block_size((x.dim(1) / y.dim(1)).value())}), *channels);
            }
            if (const auto channels =
                    block_permutation(builder, y.shape(), m[shuffled].shape(), inverse(forward), x.shape())) {
              if (!is_identity(*channels) && !can_permute(x, m.node(split))) return {};
              return apply(Op::DepthToSpace, permuted(x, inverse(*channels)),
                           {attr::block_size((y.dim(1) / x.dim(1)).value())});
            }
            int64_t first = 0;
            while (first < blocks.rank() && blocks.part(first, blocks.rank()).elements() != x.dim(3)) ++first;
            if (x.shape() != y.shape() || first == blocks.rank()) return {};
            const auto channels = shuffle_permutation(builder, blocks, forward, iota(0, first));
            return channels && (can_permute(x, m.node(split)) || can_permute(y, m.root())) ? permuted(x, *channels)
                                                                                           : Expr();
          }};
}

}  // namespace circlet
