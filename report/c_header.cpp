// No text of the model gets into a comment or an identifier, and a string has it only in harmless characters.

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "report/text.h"
#include "support/text.h"

namespace circlet {
namespace {

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_letter_or_digit(char c) { return is_letter(c) || (c >= '0' && c <= '9'); }
char capital(char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c; }

/// From the name of the file, so that a program can hold several models.
std::string macro_prefix(const std::filesystem::path& path) {
  std::string prefix;
  for (const char c : path.stem().string()) {
    if (is_letter_or_digit(c)) prefix += capital(c);
    if (!is_letter_or_digit(c) && !prefix.empty() && prefix.back() != '_') prefix += '_';
  }
  if (prefix.empty() || !is_letter(prefix[0])) prefix.insert(0, "MODEL_");
  return prefix.ends_with('_') ? prefix : prefix + '_';
}

/// C99 promises no longer literal than 4,095 characters.
std::string string_literal(std::string_view text) {
  std::string literal;
  for (const char c : text.substr(0, 4095)) {
    const bool is_harmless = is_letter_or_digit(c) || std::string_view("_.:-/#() ").find(c) != std::string_view::npos;
    literal += is_harmless ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return '"' + literal + '"';
}

/// What C has no type for is given as its bits.
std::string c_type(DType dtype) {
  require<Unsupported>(is_known(dtype), "--c_header: C has no type for {}", dtype);
  if (dtype == DType::F32 || dtype == DType::F64) return dtype == DType::F32 ? "float" : "double";
  return fmt::format("{}int{}_t", long_name(dtype).starts_with("int") ? "" : "u", 8 * byte_width(dtype));
}

std::string port_macros(const std::string& prefix, const std::vector<driver::Inspection::Port>& ports) {
  std::string text = fmt::format("#define {}COUNT {}\n", prefix, ports.size());
  for (size_t i = 0; const auto& [name, type] : ports) {
    const auto define = [&](std::string_view key, const auto& value) {
      text += fmt::format("#define {}{}_{} {}\n", prefix, i, key, value);
    };
    Ints extents;
    for (const Dim& dim : type.shape) extents.push_back(dim.is_static() ? dim.value() : -1);
    define("NAME", string_literal(name));
    define("TYPE", c_type(type.dtype));
    define("RANK", extents.size());
    define("SHAPE", fmt::format("{{{}}}", fmt::join(extents.empty() ? Ints{1} : extents, ", ")));
    if (type.shape.is_static()) define("ELEMENTS", product(extents));
    if (!type.quantization || type.quantization->scales.size() == 1) {
      define("SCALE", fmt::format("{:.8e}f", type.quantization ? type.quantization->scales[0] : 1));
      define("ZERO_POINT", fmt::format("({})", type.quantization ? type.quantization->zero_points.at(0) : 0));
    }
    ++i;
  }
  return text + '\n';
}

/// The method of MicroMutableOpResolver that adds it. Empty if the firmware must bring its own kernel.
std::string resolver_method(const std::string& op) {
  static const std::map<std::string, std::string> irregular{
      {"BATCH_MATMUL", "AddBatchMatMul"},
      {"CUMSUM", "AddCumSum"},
      {"PADV2", "AddPadV2"},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", "AddUnidirectionalSequenceLSTM"},
      {"CUSTOM(CIRCULAR_BUFFER)", "AddCircularBuffer"},
      {"CUSTOM(TFLite_Detection_PostProcess)", "AddDetectionPostprocess"},
      {"CUSTOM(ethos-u)", "AddEthosU"}};
  if (irregular.contains(op)) return irregular.at(op);
  if (!std::ranges::all_of(op, [](char c) { return is_letter_or_digit(c) || c == '_'; })) return "";
  std::string method = "Add";
  for (char before = '_'; const char c : lowercase(op)) {
    if (c != '_') method += is_letter(before) ? c : capital(c);
    before = c;
  }
  return method;
}

std::string operator_macros(const std::string& prefix, const std::set<std::string>& operators) {
  std::vector<std::string> names, calls;
  for (const std::string& op : operators) {
    names.push_back(string_literal(op));
    if (const std::string method = resolver_method(op); !method.empty())
      calls.push_back(fmt::format("    (resolver).{}(); \\\n", method));
  }
  return fmt::format(
      "/* For a tflite::MicroMutableOpResolver<{0}OPERATOR_COUNT>.{1} */\n"
      "#define {0}OPERATOR_COUNT {2}\n#define {0}OPERATORS {{{3}}}\n"
      "#define {0}ADD_OPERATORS(resolver) \\\n  do {{ \\\n{4}  }} while (0)\n\n",
      prefix,
      calls.size() < names.size() ? " Add your own kernel for each CUSTOM operator that is not added here." : "",
      names.size(), fmt::join(names, ", "), fmt::join(calls, ""));
}

}  // namespace

std::string c_header_text(const driver::Embedding& embedding) {
  constexpr size_t bytes_of_a_line = 24;
  const std::string prefix = macro_prefix(embedding.path);
  const std::span bytes(reinterpret_cast<const uint8_t*>(embedding.file.bytes().data()), embedding.file.bytes().size());
  std::string text = fmt::format(
      "/* Written by circle-inspect --c_header. An element q of a port stands for SCALE * (q - ZERO_POINT). */\n"
      "#ifndef {0}MODEL_H\n#define {0}MODEL_H\n\n#include <stdint.h>\n\n{2}{3}{4}"
      "/* Define this first to give the bytes a section. TFLite Micro and the Ethos-U need an alignment of 16. */\n"
      "#ifndef {0}ATTRIBUTES\n#define {0}ATTRIBUTES __attribute__((aligned(16), unused))\n#endif\n\n"
      "#define {0}SIZE {5}\n{0}ATTRIBUTES static const uint8_t {1}data[{0}SIZE] = {{\n",
      prefix, lowercase(prefix), port_macros(prefix + "INPUT_", embedding.inputs),
      port_macros(prefix + "OUTPUT_", embedding.outputs), operator_macros(prefix, embedding.operators), bytes.size());
  for (size_t start = 0; start < bytes.size(); start += bytes_of_a_line)
    text += fmt::format("  {:#04x},\n",
                        fmt::join(bytes.subspan(start, std::min(bytes_of_a_line, bytes.size() - start)), ","));
  return text + "};\n\n#endif\n";
}

}  // namespace circlet
