#include "tests/nullgpu/cudnn/algorithms.h"

#include <algorithm>
#include <bit>
#include <span>

namespace nullgpu {
namespace {

// In the order in which the heuristic prefers them.
enum class Family { kIndexed, kWinograd, kImplicit, kNonfused, kUnfolded, kTiledFft, kFft, kNone };

struct Algorithm {
  const char* name;
  Family family;
  bool deterministic = true;
};

// Indexed by cuDNN's enumerators.
constexpr Algorithm kForward[] = {{"IMPLICIT_GEMM", Family::kImplicit},
                                  {"IMPLICIT_PRECOMP_GEMM", Family::kIndexed},
                                  {"GEMM", Family::kUnfolded},
                                  {"DIRECT", Family::kNone},
                                  {"FFT", Family::kFft},
                                  {"FFT_TILING", Family::kTiledFft},
                                  {"WINOGRAD", Family::kWinograd},
                                  {"WINOGRAD_NONFUSED", Family::kNonfused}};
constexpr Algorithm kData[] = {{"ALGO_0", Family::kImplicit, false},
                               {"ALGO_1", Family::kIndexed},
                               {"FFT", Family::kFft},
                               {"FFT_TILING", Family::kTiledFft},
                               {"WINOGRAD", Family::kWinograd},
                               {"WINOGRAD_NONFUSED", Family::kNonfused}};
constexpr Algorithm kFilter[] = {{"ALGO_0", Family::kImplicit, false},
                                 {"ALGO_1", Family::kIndexed},
                                 {"FFT", Family::kFft},
                                 {"ALGO_3", Family::kUnfolded, false},
                                 {"WINOGRAD", Family::kNone},
                                 {"WINOGRAD_NONFUSED", Family::kNonfused},
                                 {"FFT_TILING", Family::kTiledFft}};

std::span<const Algorithm> algorithms_of(const std::string& op) {
  if (op == "dgrad") return kData;
  if (op == "wgrad") return kFilter;
  return kForward;
}

std::optional<size_t> workspace_of(const Problem& p, Family family) {
  const int64_t size = size_of(p.x.type);
  const int64_t pixels = p.y.elements() / p.y.dims[0] / p.y.dims[1];
  const bool plain = p.stride == Dims{1, 1} && p.dilation == Dims{1, 1} && size != 8;
  const bool three_by_three = plain && p.w.dims[2] == 3 && p.w.dims[3] == 3;
  const bool transformable = plain && p.layout() == "nchw" && p.x.dims[2] + 2 * p.pad[0] <= 256 &&
                             p.x.dims[3] + 2 * p.pad[1] <= 256;
  const int64_t planes = p.x.dims[0] * (p.x.dims[1] + p.y.dims[1]) + p.w.dims[0] * p.w.dims[1];
  const auto when = [](bool supported, int64_t bytes) {
    return supported ? std::optional<size_t>(bytes) : std::nullopt;
  };
  switch (family) {
    case Family::kImplicit:
      return 0;
    case Family::kIndexed:
      return 4 * pixels + 1024;
    case Family::kUnfolded:
      return when(p.pad.size() == 2, p.y.dims[0] * pixels * p.w.elements() / p.w.dims[0] * size);
    case Family::kWinograd:
      return when(three_by_three && size == 4, p.w.elements() / 9 * 16 * size);
    case Family::kNonfused:
      return when(three_by_three, (p.x.bytes() + p.y.bytes()) * 9 / 4 + 4 * p.w.bytes());
    case Family::kTiledFft:
      return when(transformable, planes * 32 * 17 * 8);
    case Family::kFft:
      return when(transformable, planes * 8 * std::bit_ceil<uint64_t>(pixels));
    default:
      return std::nullopt;
  }
}

}  // namespace

int algorithm_count(const std::string& op) { return std::ssize(algorithms_of(op)); }

Offer offer(const Problem& problem, int algorithm, cudnnMathType_t math) {
  constexpr const char* kMathNames[] = {"default", "tensor_op", "allow_conversion", "fma"};
  const Algorithm& known = algorithms_of(problem.op)[algorithm];
  return {algorithm,
          math,
          known.deterministic,
          workspace_of(problem, known.family),
          {.algorithm = known.name, .math = kMathNames[math]}};
}

std::vector<Offer> offers(const Problem& problem, cudnnMathType_t allowed_math) {
  const bool tensor_cores =
      allowed_math == CUDNN_TENSOR_OP_MATH || allowed_math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
  const auto algorithms = algorithms_of(problem.op);
  std::vector<Offer> all;
  for (int i = 0; i < std::ssize(algorithms); ++i) {
    const Family family = algorithms[i].family;
    if (tensor_cores && (family == Family::kIndexed || family == Family::kNonfused)) {
      all.push_back(offer(problem, i, allowed_math));
    }
    all.push_back(offer(problem, i, tensor_cores ? CUDNN_DEFAULT_MATH : allowed_math));
  }
  std::ranges::stable_sort(all, {}, [&](const Offer& entry) {
    return entry.workspace_bytes ? algorithms[entry.algorithm].family : Family::kNone;
  });
  return all;
}

}  // namespace nullgpu
