#include "interpreter/noise.h"

#include <algorithm>
#include <random>

namespace circlet {

Kernel noise_kernel(const Attributes& seeds) {
  std::seed_seq start{seeds[attr::seed], seeds[attr::seed2]};
  return [engine = std::make_shared<std::mt19937>(start)](const KernelCall& call) -> Tensors {
    const TypedTensor<float> y = call.make<float>();
    std::normal_distribution<float> normal;
    std::generate_n(y.data(), y.size(), [&] {
      return call.op == Op::RandomNormal ? normal(*engine) : static_cast<float>((*engine)() >> 8) * 0x1p-24F;
    });
    return {y};
  };
}

}  // namespace circlet
