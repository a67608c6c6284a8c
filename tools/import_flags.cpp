#include "tools/import_flags.h"

#include <algorithm>
#include <charconv>

namespace circlet {
namespace {

std::string_view without_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\n") + 1);
}

/// What stands between the commas that are outside brackets.
std::vector<std::string> comma_separated(std::string_view text) {
  std::vector<std::string> items;
  if (without_blanks(text).empty()) return items;
  for (size_t start = 0, at = 0, depth = 0; at <= text.size(); ++at) {
    if (at == text.size() || (text[at] == ',' && depth == 0)) {
      items.emplace_back(without_blanks(text.substr(start, at - start)));
      start = at + 1;
    } else if (text[at] == '[') {
      ++depth;
    } else if (text[at] == ']' && depth > 0) {
      --depth;
    }
  }
  return items;
}

std::string as_one_list(const std::vector<std::string>& parts) { return fmt::format("{}", fmt::join(parts, ",")); }

int64_t parse_size(std::string_view flag, std::string_view item, std::string_view digits) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), size);
  require<UsageError>(error == std::errc() && end == digits.data() + digits.size() && size >= 0,
                      "{}: {} has an invalid size", flag, quote(item));
  return size;
}

std::map<std::string, int64_t> parse_dims(std::string_view text) {
  std::map<std::string, int64_t> dims;
  for (const std::string_view item : comma_separated(text)) {
    const size_t equals = item.rfind('=');
    require<UsageError>(equals != item.npos, "--dim takes a list such as batch=1,length=128");
    const std::string_view name = without_blanks(item.substr(0, equals));
    require<UsageError>(dims.emplace(name, parse_size("--dim", item, without_blanks(item.substr(equals + 1)))).second,
                        "--dim: {} is given twice", quote(name));
  }
  return dims;
}

}  // namespace

InputShapes parse_input_shapes(std::string_view text) {
  InputShapes shapes;
  for (const std::string_view item : comma_separated(text)) {
    const size_t open = item.rfind('[');
    require<UsageError>(open != item.npos && item.ends_with(']'), "--input_shapes takes a list such as a[1,3],b[2]");
    Ints extents;
    for (const std::string& digits : comma_separated(item.substr(open + 1, item.size() - open - 2))) {
      extents.push_back(parse_size("--input_shapes", item, digits));
    }
    const std::string_view name = without_blanks(item.substr(0, open));
    require<UsageError>(shapes.emplace(name, extents).second, "--input_shapes: {} is given twice", quote(name));
  }
  return shapes;
}

ImportOptions printing_notices() {
  return {.notify = [](const std::string& text) { std::fputs(("note: " + text + "\n").c_str(), stderr); }};
}

ImportFlags::ImportFlags(CommandLine& line) {
  line.repeatable("--input_shapes", input_shapes_, "Fix the shapes of inputs: ids[1,128],mask[1,128]");
  line.repeatable("--dim", dims_, "Fix an open size by its name: batch=1");
  line.flag("--dynamic_batch_to_single_batch", single_batch_, "Fix each input's first size at 1, if it is open");
  line.repeatable("--inputs", inputs_, "Start the model at these tensors: a,b");
  line.repeatable("--outputs,--change_outputs", outputs_, "End the model at these tensors: c,d");
  line.repeatable("--keep_ops", keep_ops_, "Write these ONNX operators or functions whole, as CUSTOM operators: A,B");
}

ImportOptions ImportFlags::parsed() const {
  ImportOptions options = printing_notices();
  options.input_shapes = parse_input_shapes(as_one_list(input_shapes_));
  options.dims = parse_dims(as_one_list(dims_));
  options.dynamic_batch_to_single_batch = single_batch_;
  options.inputs = comma_separated(as_one_list(inputs_));
  options.outputs = comma_separated(as_one_list(outputs_));
  options.keep_ops = comma_separated(as_one_list(keep_ops_));
  return options;
}

}  // namespace circlet
