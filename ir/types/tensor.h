#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "ir/types/type.h"

namespace circlet {

/// A row-major array in memory. Copies share the bytes: only whoever made a tensor may write to it.
class Tensor {
 public:
  /// An optional operand that is left out.
  Tensor() = default;
  /// Allocates, aligned for any SIMD width and not initialized.
  Tensor(DType dtype, Ints extents);
  /// Views memory that `data` keeps alive. It must be aligned for `dtype`, unless only its bytes are read.
  Tensor(DType dtype, Ints extents, std::shared_ptr<std::byte> data);

  static Tensor copy_of(DType dtype, Ints extents, std::span<const std::byte> bytes);
  static Tensor filled(DType dtype, Ints extents, double value);
  template <class T>
  static Tensor of(Ints extents, const std::vector<T>& values) {
    return copy_of(dtype_of<T>(), std::move(extents), std::as_bytes(std::span(values)));
  }

  explicit operator bool() const { return data_ != nullptr; }
  DType dtype() const { return dtype_; }
  const Ints& extents() const { return extents_; }
  int64_t rank() const { return std::ssize(extents_); }
  int64_t size() const { return size_; }
  Type type() const { return {dtype_, extents_}; }

  std::span<std::byte> bytes() const& { return {data_.get(), static_cast<size_t>(size_ * byte_width(dtype_))}; }
  template <class T>
  std::span<T> as() const& {
    require(unpacked(dtype_) == dtype_of<std::remove_const_t<T>>(), "a tensor has the unexpected type {}", dtype_);
    return {reinterpret_cast<T*>(data_.get()), static_cast<size_t>(size_)};
  }
  // A span into a temporary would dangle.
  void bytes() const&& = delete;
  template <class T>
  void as() const&& = delete;

  Tensor reshaped(Ints extents) const;
  /// As a C cast, but floats saturate into integers. Shares the bytes if the type stays.
  Tensor converted(DType dtype) const;
  Ints to_ints() const;
  std::vector<double> to_doubles() const;

 private:
  DType dtype_ = DType::F32;
  Ints extents_;
  int64_t size_ = 0;
  std::shared_ptr<std::byte> data_;
};

/// The same type, extents and bytes.
bool identical(const Tensor& a, const Tensor& b);

}  // namespace circlet
