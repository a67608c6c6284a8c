// Fourier transforms, as products with a constant matrix, and the windows and filter banks that go with them.
#include <cmath>
#include <numbers>

#include "frontend/onnx/builders/dims.h"
#include "frontend/onnx/lowering.h"

namespace circlet::from_onnx {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

/// A constant whose elements are `element(row, column)`.
template <class Element>
Expr tabulated(Builder& builder, int64_t rows, int64_t columns, DType dtype, const Element& element) {
  constexpr int64_t max_elements = 1 << 26;
  require(rows > 0 && columns > 0, "its sizes must be positive");
  require<Unsupported>(rows <= max_elements / columns, "it needs a matrix of {} by {}, above the limit of {} elements",
                       rows, columns, max_elements);
  const Tensor table(DType::F32, {rows, columns});
  const std::span<float> values = table.as<float>();
  for (int64_t i = 0; i < table.size(); ++i) values[i] = static_cast<float>(element(i / columns, i % columns));
  return cast(builder.constant(table), dtype);
}

int64_t constant_size(Expr given) { return one_dim(given.builder().constant(given.tensor())).ints()[0]; }

/// Along axis -2 of x, whose last axis holds a real part and perhaps an imaginary one. `onesided` leaves out the
/// half of the spectrum that a real signal repeats.
Expr fourier_transform(Expr x, int64_t length, bool inverse, bool onesided) {
  const bool to_real = inverse && onesided;
  const int64_t half = length / 2 + 1, parts_in = x.dim(-1).value(), parts_out = to_real ? 1 : 2;
  require(parts_in == 1 || parts_in == 2, "the last axis of {} must have the size 1 or 2", x.shape());
  const int64_t read = std::min(x.dim(-2).value(), to_real ? half : length);
  const int64_t written = onesided && !inverse ? half : length;
  const auto weight = [&](int64_t row, int64_t column) {
    const int64_t from = column / parts_in, quarter_turns = column % parts_in - row % parts_out;
    const double phase = static_cast<double>(from * (row / parts_out) % length) / static_cast<double>(length);
    const double value = std::cos(full_turn * ((inverse ? phase : -phase) + static_cast<double>(quarter_turns) / 4));
    if (std::abs(value) < 1e-12) return 0.0;  // A quarter turn is not exact in binary, but its cosine must be.
    const bool stands_for_two = to_real && from != 0 && 2 * from != length;
    return inverse ? value * (stands_for_two ? 2 : 1) / static_cast<double>(length) : value;
  };
  const Expr weights = tabulated(x.builder(), written * parts_out, read * parts_in, x.dtype(), weight);
  const Shape outer = x.shape().part(0, x.rank() - 2);
  const Expr rows = reshape(slice(x, -2, 0, read), {outer.elements(), read * parts_in});
  return reshape(fully_connected(rows, weights), concatenated(outer, {written, parts_out}), {x});
}

Expr lower_dft(Call& call) {
  const Expr x = call.input(0), given_length = call.optional_input(1), given = call.attribute_or_input("axis", 20, 2);
  const int64_t axis = resolve_axis(given ? constant_size(given) : call.opset() < 20 ? 1 : -2, x.rank());
  require(axis < x.rank() - 1, "its last axis holds the parts of complex numbers, and cannot be transformed");
  const bool inverse = call.flag("inverse"), onesided = call.flag("onesided");
  const int64_t size = x.dim(axis).value();
  const int64_t length = given_length ? constant_size(given_length) : inverse && onesided ? 2 * (size - 1) : size;
  require(length > 0, "its length is {}", length);
  const Ints perm = move_axis(axis, -2, x.rank());
  return transpose(fourier_transform(transpose(x, perm), length, inverse, onesided), circlet::inverse(perm));
}

Expr lower_stft(Call& call) {
  Builder& builder = call.builder();
  const Expr given = call.input(0), window = call.optional_input(2), given_length = call.optional_input(3);
  const Expr x = given.rank() == 2 ? unsqueeze(given, {2}) : given;  // As PyTorch exports it.
  const int64_t step = constant_size(call.input(1));
  const int64_t length = given_length ? constant_size(given_length) : (window ? window.dim(0) : x.dim(1)).value();
  require(x.rank() == 3 && step > 0 && length > 0, "it cannot cut {} into frames of {}, {} apart", x.shape(), length,
          step);
  const Expr starts = count_to(dim_of(x, 1) - (length - 1), step), offsets = count_to(builder.ints({length}));
  Expr frames = gather(x, unsqueeze(starts, {1}) + offsets, 1);
  if (window) frames = frames * reshape(window, {length, 1});
  return fourier_transform(frames, length, false, call.flag("onesided", true));
}

DType output_type(Call& call) { return dtype_numbered(call.integer("output_datatype", 1)); }

/// c[0] + c[1] cos(a) + c[2] cos(2 a) + ..., where the angle a makes one turn over the window.
Expr cosine_window(Call& call, const std::vector<double>& c) {
  const Expr size = one_dim(call.input(0));
  const Expr step = full_turn / cast(call.flag("periodic", true) ? size : size - 1, DType::F32);
  const Expr angle = cast(count_to(size), DType::F32) * step;
  Term total = c[0];
  for (size_t i = 1; i < c.size(); ++i) total = total + c[i] * apply(Op::Cos, angle * static_cast<double>(i));
  return cast(total.beside(angle), output_type(call));
}

Expr lower_hamming_window(Call& call) {
  if (call.opset() < 29) return cosine_window(call, {25. / 46, -21. / 46});
  return cosine_window(call, {call.number("alpha", 0.54F), -call.number("beta", 0.46F)});
}

/// Triangles whose corners are evenly spaced in mels, and then rounded down to bins of the spectrum.
Expr lower_mel_weight_matrix(Call& call) {
  const int64_t bands = constant_size(call.input(0)), length = constant_size(call.input(1));
  const auto pitch = [&](size_t index) { return std::log1p(call.input(index).scalar() / 700); };
  const double rate = call.input(2).scalar(), low = pitch(3), step = (pitch(4) - low) / static_cast<double>(bands + 2);
  const auto corner = [&](int64_t i) {
    return std::floor(static_cast<double>(length + 1) * 700 * std::expm1(low + step * static_cast<double>(i)) / rate);
  };
  return tabulated(call.builder(), length / 2 + 1, bands, output_type(call), [&](int64_t row, int64_t band) {
    const double bin = static_cast<double>(row), peak = corner(band + 1), foot = corner(bin < peak ? band : band + 2);
    return bin == peak ? 1 : foot == peak ? 0 : std::max(0.0, (bin - foot) / (peak - foot));
  });
}

}  // namespace

Lowerings signal_lowerings() {
  return {
      {"BlackmanWindow", [](Call& call) { return cosine_window(call, {0.42, -0.5, 0.08}); }},
      {"DFT", lower_dft, "A static length and a constant axis. The matrix that it becomes has at most 2^26 elements."},
      {"HammingWindow", lower_hamming_window},
      {"HannWindow", [](Call& call) { return cosine_window(call, {0.5, -0.5}); }},
      {"MelWeightMatrix", lower_mel_weight_matrix, "Constant inputs."},
      {"STFT", lower_stft, "A constant step and length of frames, limited as for DFT."},
  };
}

}  // namespace circlet::from_onnx
