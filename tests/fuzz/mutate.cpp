#include "tests/fuzz/mutate.h"

#include <onnx/onnx_pb.h>

#include <array>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

namespace circlet {
namespace {

using google::protobuf::Message;
using ProtoField = google::protobuf::FieldDescriptor;

class Mutator {
 public:
  explicit Mutator(uint32_t seed) : bits_(seed) {}

  size_t below(size_t count) { return bits_() % count; }

  /// Changes an aligned word that holds a small number: a dimension, an index, an axis or an enumerator.
  template <class Word>
  void change_word(std::string& bytes) {
    constexpr Word largest_small = 300;
    std::vector<char*> small;
    for (size_t at = 0; at + sizeof(Word) <= bytes.size(); at += sizeof(Word)) {
      const Word word = word_at<Word>(&bytes[at]);
      if (-largest_small <= word && word <= largest_small) small.push_back(&bytes[at]);
    }
    if (small.empty()) return;
    char* const place = any_of(small);
    const Word word = awkward(word_at<Word>(place));
    std::memcpy(place, &word, sizeof word);
  }

  void change_field(Message& root) {
    std::vector<Slot> slots;
    collect(root, slots);
    if (slots.empty()) return;
    const Slot slot = any_of(slots);
    const auto& [message, field, index] = slot;
    const auto& fields = *message->GetReflection();
    if (below(6) == 0) return remove(slot);
    switch (field->cpp_type()) {
      case ProtoField::CPPTYPE_INT64:
        if (!field->is_repeated()) return fields.SetInt64(message, field, awkward(fields.GetInt64(*message, field)));
        if (below(6) == 0) return fields.AddInt64(message, field, awkward<int64_t>(1));
        return fields.SetRepeatedInt64(message, field, index, awkward(fields.GetRepeatedInt64(*message, field, index)));
      case ProtoField::CPPTYPE_INT32:
        if (!field->is_repeated()) fields.SetInt32(message, field, static_cast<int32_t>(below(18)));
        return;
      case ProtoField::CPPTYPE_FLOAT:
        if (!field->is_repeated()) return fields.SetFloat(message, field, any_of(floats));
        return fields.SetRepeatedFloat(message, field, index, any_of(floats));
      case ProtoField::CPPTYPE_STRING: return change_text(slot, slots);
      default: return remove(slot);
    }
  }

 private:
  struct Slot {
    Message* message;
    const ProtoField* field;
    int index;
  };
  static constexpr auto floats =
      std::to_array<float>({0, -1, 0.5, 3, 1e-30F, 1e9F, 1e38F, std::numeric_limits<float>::infinity(),
                            std::numeric_limits<float>::quiet_NaN()});

  template <class Items>
  Items::value_type any_of(const Items& items) {
    return items[below(items.size())];
  }

  template <class Word>
  static Word word_at(const char* place) {
    Word word = 0;
    std::memcpy(&word, place, sizeof word);
    return word;
  }

  template <class Word>
  Word awkward(Word old) {
    using Limits = std::numeric_limits<Word>;
    const Word power = Word{1} << below(Limits::digits);
    const Word near = old % 1000 + static_cast<Word>(below(5)) - 2;
    return any_of(std::to_array<Word>({0, 1, -1, 2, near, near, power, power, -power, Limits::min(), Limits::max(),
                                       std::numeric_limits<int32_t>::max()}));
  }

  static void collect(Message& message, std::vector<Slot>& slots) {
    const auto& fields = *message.GetReflection();
    std::vector<const ProtoField*> present;
    fields.ListFields(message, &present);
    for (const ProtoField* field : present) {
      for (int i = 0; i < (field->is_repeated() ? fields.FieldSize(message, field) : 1); ++i) {
        // Most names merely link the graph, and numbers reach further.
        const bool is_number = field->cpp_type() == ProtoField::CPPTYPE_INT64 || field->name() == "raw_data";
        slots.insert(slots.end(), is_number ? 4 : 1, {&message, field, i});
        if (field->cpp_type() != ProtoField::CPPTYPE_MESSAGE) continue;
        collect(field->is_repeated() ? *fields.MutableRepeatedMessage(&message, field, i)
                                     : *fields.MutableMessage(&message, field),
                slots);
      }
    }
  }

  static void remove(const Slot& slot) {
    const auto& [message, field, index] = slot;
    const auto& fields = *message->GetReflection();
    if (!field->is_repeated()) return fields.ClearField(message, field);
    fields.SwapElements(message, field, index, fields.FieldSize(*message, field) - 1);
    fields.RemoveLast(message, field);
  }

  static std::string text_in(const Slot& slot) {
    const auto& [message, field, index] = slot;
    const auto& fields = *message->GetReflection();
    return field->is_repeated() ? fields.GetRepeatedString(*message, field, index) : fields.GetString(*message, field);
  }

  /// A name becomes another that the same field has elsewhere, which rewires the graph or swaps an operator.
  void change_text(const Slot& slot, std::vector<Slot>& slots) {
    const auto& [message, field, index] = slot;
    std::erase_if(slots, [&](const Slot& other) { return other.field != slot.field; });
    const bool is_data = field->name() == "raw_data";
    std::string text = text_in(is_data ? slot : any_of(slots));
    if (is_data) change_word<int64_t>(text);
    if (!field->is_repeated()) return message->GetReflection()->SetString(message, field, text);
    message->GetReflection()->SetRepeatedString(message, field, index, text);
  }

  std::mt19937 bits_;
};

}  // namespace

std::string mutated(std::string bytes, Format format, uint32_t seed) {
  Mutator mutator(seed);
  onnx::ModelProto proto;
  const bool parses = format == Format::Onnx && proto.ParseFromString(bytes);
  for (size_t changes = 1 + mutator.below(2); changes > 0; --changes) {
    parses ? mutator.change_field(proto) : mutator.change_word<int32_t>(bytes);
  }
  return parses ? proto.SerializeAsString() : bytes;
}

}  // namespace circlet
