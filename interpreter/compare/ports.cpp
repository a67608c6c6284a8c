#include "interpreter/compare/ports.h"

#include <map>

namespace circlet {
namespace {

template <class Port, class Name>
Ints match_ports(const std::vector<Port>& a, const std::vector<Port>& b, Name name) {
  std::map<std::string, int64_t> unmatched;
  for (int64_t i = 0; i < std::ssize(b); ++i) unmatched.emplace(std::invoke(name, b[i]), i);
  Ints positions;
  for (const Port& port : a) {
    const auto match = unmatched.extract(std::invoke(name, port));
    if (!match) return iota(0, std::ssize(a));
    positions.push_back(match.mapped());
  }
  return positions;
}

}  // namespace

Ints match_inputs(const Graph& a, const Graph& b) {
  require(a.inputs().size() == b.inputs().size(), "the models take {} and {} inputs", a.inputs().size(),
          b.inputs().size());
  Ints positions = match_ports(a.inputs(), b.inputs(), &Value::name);
  for (size_t i = 0; i < positions.size(); ++i) {
    const Type &ours = a.inputs()[i]->type, &theirs = b.inputs()[positions[i]]->type;
    require(ours.dtype == theirs.dtype && may_equal(ours.shape, theirs.shape) && same_quantization(ours, theirs),
            "input {} is {} in one model and {} in the other", quote(a.inputs()[i]->name), ours, theirs);
  }
  return positions;
}

Ints match_outputs(const Graph& a, const Graph& b) { return match_ports(a.outputs(), b.outputs(), &Output::name); }

}  // namespace circlet
