#include "tests/nullgpu/core/problem.h"

#include <algorithm>
#include <sstream>
#include <stdexcept>

namespace nullgpu {
namespace {

struct TypeInfo {
  const char* name;
  int64_t size;
};
constexpr TypeInfo kTypes[] = {{"f32", 4}, {"f64", 8}, {"f16", 2}, {"bf16", 2},
                               {"i8", 1},  {"i32", 4}, {"i64", 8}, {"other", 1}};

Type parse_type(const std::string& name) {
  for (const TypeInfo& info : kTypes) {
    if (name == info.name) return static_cast<Type>(&info - kTypes);
  }
  throw std::invalid_argument("unknown dtype " + name);
}

std::string joined(const Dims& dims) {
  std::string text;
  for (const int64_t dim : dims) text += (text.empty() ? "" : "x") + std::to_string(dim);
  return text;
}

std::string collapsed(const Dims& dims) {
  const bool all_equal = !dims.empty() && std::ranges::count(dims, dims[0]) == std::ssize(dims);
  return all_equal ? std::to_string(dims[0]) : joined(dims);
}

}  // namespace

int64_t size_of(Type type) { return kTypes[static_cast<int>(type)].size; }
const char* name_of(Type type) { return kTypes[static_cast<int>(type)].name; }

int64_t Tensor::elements() const {
  int64_t count = dims.empty() ? 0 : 1;
  for (const int64_t dim : dims) count *= dim;
  return count;
}

int64_t Tensor::bytes() const {
  int64_t last = 0;
  for (size_t i = 0; i < dims.size(); ++i) last += (dims[i] - 1) * strides[i];
  return (last + 1) * size_of(type);
}

Tensor packed_tensor(Type type, const Dims& dims, bool channels_last) {
  Tensor tensor{type, dims, Dims(dims.size()), size_of(type)};
  int64_t stride = 1;
  const auto place = [&](size_t axis) {
    tensor.strides[axis] = stride;
    stride *= dims[axis];
  };
  if (channels_last) place(1);
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (!channels_last || axis != 1) place(axis);
  }
  return tensor;
}

std::string Problem::layout() const {
  // With one channel or one pixel, a tensor is in both layouts.
  for (const Tensor* tensor : {&x, &y, &w}) {
    const Dims& dims = tensor->dims;
    if (dims.size() > 2 && dims[1] > 1 && tensor->elements() > dims[0] * dims[1]) {
      return tensor->strides[1] == 1 ? "nhwc" : "nchw";
    }
  }
  return "nchw";
}

Dims Problem::expected_y_dims() const {
  Dims dims = {x.dims[0], w.dims[0]};
  for (size_t i = 0; i < pad.size(); ++i) {
    const int64_t reach = (w.dims[i + 2] - 1) * dilation[i] + 1;
    dims.push_back((x.dims[i + 2] + 2 * pad[i] - reach) / stride[i] + 1);
  }
  return dims;
}

double Problem::flops() const {
  if (w.dims.empty()) return 0;
  return 2.0 * static_cast<double>(y.elements()) * static_cast<double>(w.elements()) / w.dims[0];
}

std::string Problem::spec() const {
  std::string text = op;
  if (!w.dims.empty()) {
    text += " x=" + joined(x.dims) + " w=" + joined(w.dims) + " pad=" + collapsed(pad) +
            " stride=" + collapsed(stride) + " dilation=" + collapsed(dilation) +
            " dtype=" + name_of(x.type) + " layout=" + layout();
  } else if (!y.dims.empty()) {
    text += " y=" + joined(y.dims);
  }
  return graph_summary.empty() ? text : text + " " + graph_summary;
}

std::string Choice::text() const {
  if (!algorithm.empty()) return algorithm + (math == "default" ? "" : "{math=" + math + "}");
  std::string list;
  for (const auto& [knob, value] : knobs) {
    list += (list.empty() ? "k" : ",k") + std::to_string(knob) + "=" + std::to_string(value);
  }
  return "eng" + std::to_string(engine) + "{" + list + "}";
}

Dims parse_dims(const std::string& text) {
  Dims dims;
  std::istringstream parts(text);
  for (std::string part; std::getline(parts, part, 'x');) dims.push_back(std::stoll(part));
  return dims;
}

Problem parse_problem(const std::string& spec) {
  std::map<std::string, std::string> keys = {
      {"pad", "0"}, {"stride", "1"}, {"dilation", "1"}, {"dtype", "f32"}};
  Problem problem;
  std::istringstream words(spec);
  words >> problem.op;
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    keys[word.substr(0, equals)] = word.substr(equals + 1);
  }
  const Dims x = parse_dims(keys["x"]);
  const Dims w = parse_dims(keys["w"]);
  if (x.size() < 3 || w.size() != x.size()) throw std::invalid_argument("bad x or w in " + spec);
  const auto per_axis = [&](const char* key) {
    Dims values = parse_dims(keys[key]);
    values.resize(x.size() - 2, values.at(0));
    return values;
  };
  problem.pad = per_axis("pad");
  problem.stride = per_axis("stride");
  problem.dilation = per_axis("dilation");
  const Type type = parse_type(keys["dtype"]);
  const bool channels_last = keys["layout"] == "nhwc";
  problem.x = packed_tensor(type, x, channels_last);
  problem.w = packed_tensor(type, w, channels_last);
  problem.y = packed_tensor(type, problem.expected_y_dims(), channels_last);
  return problem;
}

Choice parse_choice(const std::string& text) {
  Choice choice;
  if (!text.starts_with("eng")) {
    const size_t equals = text.find('=');
    choice.algorithm = text.substr(0, text.find('{'));
    if (equals != std::string::npos)
      choice.math = text.substr(equals + 1, text.size() - equals - 2);
    return choice;
  }
  choice.engine = std::stoi(text.substr(3));
  for (size_t at = text.find('k'); at != std::string::npos; at = text.find('k', at + 1)) {
    choice.knobs[std::stoi(text.substr(at + 1))] = std::stoll(text.substr(text.find('=', at) + 1));
  }
  return choice;
}

}  // namespace nullgpu
