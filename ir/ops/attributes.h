#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/types/axes.h"
#include "ir/types/dtype.h"

namespace circlet {

/// Booleans and enumerations are held as integers.
using AttributeValue = std::variant<int64_t, float, std::string, Ints, std::vector<float>>;

struct Attribute {
  std::string name;
  /// Empty for "the default", which is never stored: so equal operators have equal attributes.
  std::optional<AttributeValue> value;

  bool operator==(const Attribute&) const = default;
};

/// The name, type and default of an attribute. `attr::axis(1)` makes one, `attributes[attr::axis]` reads one.
template <class T>
struct Key {
  using Stored = std::conditional_t<std::is_integral_v<T> || std::is_enum_v<T>, int64_t, T>;
  std::string_view name;
  std::conditional_t<std::is_class_v<T>, std::monostate, T> default_value = {};

  T fallback() const {
    if constexpr (std::is_class_v<T>) {
      return {};
    } else {
      return default_value;
    }
  }
  Attribute operator()(const T& value) const {
    if (value == fallback()) return {std::string(name), std::nullopt};
    return {std::string(name), static_cast<Stored>(value)};
  }
};

/// An operator's options, named as the fields of its table in circle.fbs and sorted by name.
class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Attribute> attributes);

  template <class T>
  T operator[](const Key<T>& key) const {
    const AttributeValue* value = find(key.name);
    if (!value) return key.fallback();
    const auto* stored = std::get_if<typename Key<T>::Stored>(value);
    require(stored != nullptr, "attribute {} has the wrong type", key.name);
    return static_cast<T>(*stored);
  }
  const AttributeValue* find(std::string_view name) const;
  void set(Attribute attribute);
  Attributes with(Attribute attribute) const;

  auto begin() const { return attributes_.begin(); }
  auto end() const { return attributes_.end(); }
  bool operator==(const Attributes&) const = default;

 private:
  std::vector<Attribute> attributes_;
};

enum class Activation : int8_t { None, Relu, ReluN1To1, Relu6, Tanh, SignBit };
enum class Padding : int8_t { Same, Valid };
enum class MirrorMode : int8_t { Reflect, Symmetric };

/// Each default is the schema's.
namespace attr {
inline constexpr Key<Activation> activation{"fused_activation_function"};
inline constexpr Key<Activation> inner_activation{"inner_activation"};
inline constexpr Key<int64_t> axis{"axis"};
inline constexpr Key<bool> keep_dims{"keep_dims"};
inline constexpr Key<float> alpha{"alpha"};
inline constexpr Key<float> beta{"beta"};
inline constexpr Key<bool> approximate{"approximate"};
inline constexpr Key<bool> exclusive{"exclusive"}, reverse{"reverse"};
inline constexpr Key<DType> cast_type{"out_data_type"}, index_type{"output_type"}, shape_type{"out_type"};

inline constexpr Key<bool> keep_num_dims{"keep_num_dims"};
inline constexpr Key<int64_t> weights_format{"weights_format"};
inline constexpr Key<bool> adjoint_lhs{"adjoint_lhs"}, adjoint_rhs{"adjoint_rhs"};

inline constexpr Key<Padding> padding{"padding"};
inline constexpr Key<int64_t> stride_h{"stride_h"}, stride_w{"stride_w"};
inline constexpr Key<int64_t> dilation_h{"dilation_h_factor", 1}, dilation_w{"dilation_w_factor", 1};
inline constexpr Key<int64_t> filter_height{"filter_height"}, filter_width{"filter_width"};
inline constexpr Key<int64_t> depth_multiplier{"depth_multiplier"};
inline constexpr Key<bool> align_corners{"align_corners"}, half_pixel_centers{"half_pixel_centers"};

inline constexpr Key<int64_t> begin_mask{"begin_mask"}, end_mask{"end_mask"}, shrink_axis_mask{"shrink_axis_mask"};
inline constexpr Key<int64_t> ellipsis_mask{"ellipsis_mask"}, new_axis_mask{"new_axis_mask"};
inline constexpr Key<bool> offset{"offset"};
inline constexpr Key<int64_t> batch_dims{"batch_dims"};
inline constexpr Key<int64_t> block_size{"block_size"};
inline constexpr Key<int64_t> num_splits{"num_splits"}, values_count{"values_count"};
inline constexpr Key<Ints> squeeze_dims{"squeeze_dims"};
inline constexpr Key<MirrorMode> mirror_mode{"mode"};

inline constexpr Key<int64_t> then_graph{"then_subgraph_index"}, else_graph{"else_subgraph_index"};
inline constexpr Key<int64_t> condition_graph{"cond_subgraph_index"}, body_graph{"body_subgraph_index"};

inline constexpr Key<int64_t> seed{"seed"}, seed2{"seed2"};
inline constexpr Key<float> epsilon{"epsilon"};
inline constexpr Key<Ints> axes{"axes"};
inline constexpr Key<bool> centred{"centred"}, epsilon_outside{"epsilon_outside"};
inline constexpr Key<int64_t> groups{"groups"}, channel_axis{"channel_axis"};
}  // namespace attr

}  // namespace circlet
