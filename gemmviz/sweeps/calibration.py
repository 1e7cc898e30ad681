"""The few products whose times say most about a GPU that the model knows only from its data sheet."""

from gemmviz.shapes import Shape


def library_shapes() -> list[Shape]:
    """m, n and k for cuBLAS, in layout nt. They suit every type, and none needs over 1 GB."""
    return [
        # The launch, and the wait for each step along k.
        (4, 256, 128),
        (48, 1536, 512),
        (8, 512, 6144),
        (192, 128, 2560),
        (1536, 768, 128),
        # Memory: reading weights, reading a tall A, and writing results.
        (4, 16384, 10240),
        (12, 10240, 7168),
        (96, 6144, 12288),
        (3584, 128, 8192),
        (3072, 10240, 64),
        # The SMs, from a part of a wave to launches long enough to reach the power limit.
        (224, 3584, 2048),
        (768, 1536, 5120),
        (2304, 3072, 1024),
        (1280, 7168, 3072),
        (2560, 2560, 10240),
        (4096, 6144, 5120),
    ]
