#pragma once

#include <map>

#include "interpreter/interpreter.h"
#include "ir/metadata/states.h"

namespace circlet {

using NamedTensors = std::map<std::string, Tensor>;

/// Holds the caches of a fixed-size decoder, and runs its steps. It stores rows as they come, as a device does. All
/// else goes in and comes out as real numbers. The model must outlive it.
class Decoder {
 public:
  /// Throws unless the model is such a decoder, in which each cache has one type at all of its ports.
  explicit Decoder(const Model& model, InterpreterOptions options = {});

  const States& states() const { return states_; }
  /// The numbers of tokens that its steps take, from the least up.
  Ints lengths() const;
  const Graph& graph_for(int64_t length) const { return model_.graphs[steps_.at(length)]; }
  /// How many tokens the caches hold.
  int64_t capacity() const { return capacity_; }

  /// How many they hold now. To set it back forgets the later ones.
  int64_t position = 0;

  /// Sets an input that stays the same in each step, or the whole of a cache, or an input of the encoder, which then
  /// runs before the next step.
  void set(const std::string& input, const Tensor& values);
  /// Stores rows in a cache, from `position` on.
  void store(const State& cache, const Tensor& rows);

  /// Appends tokens, which lie along axis 1, by the step of that length. It pads fewer at their end, which the tokens
  /// before do not see. Returns the outputs that are no caches.
  NamedTensors step(const Tensor& tokens, int64_t length);
  /// Appends any number of tokens by the steps that suit them. Returns the rows of the first output.
  Tensor feed(const Tensor& tokens);

 private:
  void require_alike(const State& cache, const Graph& step, int64_t length) const;
  std::vector<Tensor> run(size_t graph);
  void encode();
  Ints lengths_for(int64_t count) const;
  const Value& input(const std::string& name) const;

  const Model& model_;
  InterpreterOptions options_;
  States states_;
  std::map<int64_t, size_t> steps_;
  int64_t capacity_ = element_limit;
  std::optional<size_t> encoder_;
  bool is_encoded_ = false;
  /// By graph. Each is set up when it is first needed.
  std::map<size_t, Interpreter> interpreters_;
  /// In the types of their ports.
  NamedTensors held_;
};

/// The elements from `begin` up to `end` along an axis.
Tensor rows_of(const Tensor& whole, int64_t axis, int64_t begin, int64_t end);
/// Writes `rows` into `whole` from `begin` on. They must fit, and agree in type and in all other extents.
void copy_rows(const Tensor& rows, const Tensor& whole, int64_t axis, int64_t begin);

}  // namespace circlet
