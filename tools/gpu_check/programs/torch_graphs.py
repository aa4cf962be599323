"""Runs a fused convolution and attention through cuDNN, each as a model of its own."""

import ctypes

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

SHIM = ctypes.CDLL(None)


def random(*size: int) -> torch.Tensor:
    return torch.randn(*size, device="cuda", dtype=torch.float16)


def main() -> None:
    SHIM.cudnntrace_model(b"fused")
    x = random(32, 64, 56, 56).to(memory_format=torch.channels_last)
    w = random(64, 64, 3, 3).to(memory_format=torch.channels_last)
    torch.cudnn_convolution_relu(x, w, random(64), (1, 1), (1, 1), (1, 1), 1)

    SHIM.cudnntrace_model(b"attention")
    query, key, value = (random(8, 16, 1024, 64).requires_grad_() for _ in range(3))
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        out = torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    torch.autograd.backward(out, torch.randn_like(out))
    torch.cuda.synchronize()


if __name__ == "__main__":
    main()
