"""Five steps of one convolution in JAX, which finds cuDNN's functions with dlsym."""

import jax


def loss(x: jax.Array, w: jax.Array) -> jax.Array:
    layouts = ("NHWC", "HWIO", "NHWC")
    y = jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=layouts)
    return (y**2).mean()


def main() -> None:
    print(jax.devices("gpu"))
    x = jax.random.normal(jax.random.key(0), (32, 56, 56, 64), "float16")
    w = jax.random.normal(jax.random.key(1), (3, 3, 64, 128), "float16")
    step = jax.jit(jax.grad(loss, argnums=(0, 1)))
    for _ in range(5):
        jax.block_until_ready(step(x, w))


if __name__ == "__main__":
    main()
