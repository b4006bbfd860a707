"""A transformer block on four ordinary Triton kernels. Nothing here knows about tunefleet."""

# Triton refuses most annotations on a kernel's arguments.
# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import torch
import triton
import triton.language as tl

MATMUL_CONFIGS = [
    triton.Config({"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k}, num_warps=warps, num_stages=stages)
    for m, n, k, warps, stages in [
        (128, 128, 64, 8, 3),
        (128, 256, 64, 8, 3),
        (128, 128, 32, 4, 4),
        (128, 64, 32, 4, 4),
        (64, 128, 32, 4, 4),
        (64, 64, 64, 4, 4),
        (64, 32, 32, 2, 5),
        (32, 64, 32, 2, 5),
    ]
]
ATTENTION_CONFIGS = [
    triton.Config({"BLOCK_Q": queries, "BLOCK_KV": keys}, num_warps=warps, num_stages=3)
    for queries in (64, 128)
    for keys in (32, 64)
    for warps in (4, 8)
]


@triton.autotune(configs=MATMUL_CONFIGS, key=["M", "N", "K"])
@triton.heuristics({"EVEN_K": lambda args: args["K"] % args["BLOCK_K"] == 0})
@triton.jit
def matmul_kernel(
    a, b, c, M, N, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, EVEN_K: tl.constexpr
):
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    columns = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        inner = start + tl.arange(0, BLOCK_K)
        a_mask, b_mask = rows < M, columns < N
        if not EVEN_K:
            a_mask, b_mask = a_mask & (inner[None, :] < K), b_mask & (inner[:, None] < K)
        a_tile = tl.load(a + rows * K + inner[None, :], mask=a_mask, other=0.0)
        b_tile = tl.load(b + inner[:, None] * N + columns, mask=b_mask, other=0.0)
        total = tl.dot(a_tile, b_tile, total)
    tl.store(c + rows * N + columns, total, mask=(rows < M) & (columns < N))


@triton.jit
def norm_kernel(x, scale, y, WIDTH, epsilon, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places, mask = tl.program_id(0) * WIDTH + columns, columns < WIDTH
    row = tl.load(x + places, mask=mask, other=0.0).to(tl.float32)
    factor = tl.rsqrt(tl.sum(row * row) / WIDTH + epsilon)
    tl.store(y + places, row * factor * tl.load(scale + columns, mask=mask), mask=mask)


@triton.autotune(configs=ATTENTION_CONFIGS, key=["LENGTH"])
@triton.jit
def attention_kernel(
    q, k, v, out, LENGTH, stride, scale, HEAD: tl.constexpr, BLOCK_Q: tl.constexpr, BLOCK_KV: tl.constexpr
):
    first = tl.program_id(0) * BLOCK_Q
    queries = first + tl.arange(0, BLOCK_Q)[:, None]
    channels = tl.program_id(1) * HEAD + tl.arange(0, HEAD)
    q_tile = tl.load(q + queries * stride + channels[None, :], mask=queries < LENGTH, other=0.0)
    highest = tl.full((BLOCK_Q,), float("-inf"), tl.float32)
    weight_sum, total = tl.zeros((BLOCK_Q,), tl.float32), tl.zeros((BLOCK_Q, HEAD), tl.float32)
    for start in range(0, first + BLOCK_Q, BLOCK_KV):
        keys = start + tl.arange(0, BLOCK_KV)
        k_tile = tl.load(k + keys[None, :] * stride + channels[:, None], mask=keys[None, :] < LENGTH, other=0.0)
        v_tile = tl.load(v + keys[:, None] * stride + channels[None, :], mask=keys[:, None] < LENGTH, other=0.0)
        scores = tl.where(keys[None, :] <= queries, tl.dot(q_tile, k_tile) * scale, float("-inf"))
        new_highest = tl.maximum(highest, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_highest[:, None]), tl.exp(highest - new_highest)
        weight_sum = weight_sum * decay + tl.sum(weights, 1)
        total = tl.dot(weights.to(v_tile.dtype), v_tile, total * decay[:, None])
        highest = new_highest
    places = queries * tl.num_programs(1) * HEAD + channels[None, :]
    tl.store(out + places, total / weight_sum[:, None], mask=queries < LENGTH)


@triton.autotune(
    configs=[triton.Config({"BLOCK": block}) for block in (1024, 4096)], key=["COUNT"], restore_value=["x"]
)
@triton.jit
def add_into_kernel(x, update, COUNT, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = places < COUNT
    tl.store(x + places, tl.load(x + places, mask=mask) + tl.load(update + places, mask=mask), mask=mask)


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    (M, K), N = a.shape, b.shape[1]
    c = a.new_empty(M, N)
    matmul_kernel[lambda meta: (triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]))](a, b, c, M, N, K)
    return c


def rms_norm(x: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    y, (rows, width) = torch.empty_like(x), x.shape
    norm_kernel[(rows,)](x, scale, y, width, 1e-6, BLOCK=triton.next_power_of_2(width))
    return y


def causal_attention(qkv: torch.Tensor, head: int) -> torch.Tensor:
    q, k, v = qkv.chunk(3, dim=1)
    out = qkv.new_empty(q.shape)

    def grid(meta: dict[str, int]) -> tuple[int, int]:
        return triton.cdiv(q.shape[0], meta["BLOCK_Q"]), q.shape[1] // head

    attention_kernel[grid](q, k, v, out, len(q), qkv.stride(0), head**-0.5, HEAD=head)
    return out


def add_into(x: torch.Tensor, update: torch.Tensor) -> None:
    add_into_kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, update, x.numel())


class Model:
    """Random weights. On the CPU, under Triton's interpreter, it is tiny."""

    def __init__(self) -> None:
        self.device = triton.runtime.driver.active.get_active_torch_device()
        is_tiny = self.device.type == "cpu"
        self.width, self.head, self.depth = (32, 16, 2) if is_tiny else (1024, 64, 4)
        self.lengths = (5, 24) if is_tiny else (16, 256, 2048)
        self._generator = torch.Generator().manual_seed(0)
        shapes = [
            (self.width, 3 * self.width),
            (self.width, self.width),
            (self.width, 4 * self.width),
            (4 * self.width, self.width),
        ]
        self.layers = [[self._random(*shape) / shape[0] ** 0.5 for shape in shapes] for _ in range(self.depth)]
        self.scale = 1 + self._random(self.width) / 10

    def tokens(self, length: int) -> torch.Tensor:
        return self._random(length, self.width)

    def __call__(self, tokens: torch.Tensor) -> torch.Tensor:
        x = tokens.clone()
        for to_qkv, from_heads, up, down in self.layers:
            add_into(x, matmul(causal_attention(matmul(rms_norm(x, self.scale), to_qkv), self.head), from_heads))
            add_into(x, matmul(matmul(rms_norm(x, self.scale), up).relu_(), down))
        return x

    def in_pytorch(self, tokens: torch.Tensor) -> torch.Tensor:
        x, functional = tokens.float(), torch.nn.functional
        for to_qkv, from_heads, up, down in ([weights.float() for weights in layer] for layer in self.layers):
            qkv = functional.rms_norm(x, [self.width], self.scale.float(), 1e-6) @ to_qkv
            heads = qkv.view(len(x), 3, -1, self.head).permute(1, 2, 0, 3)
            x = (
                x
                + functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(0, 1).flatten(1)
                @ from_heads
            )
            x = x + (functional.rms_norm(x, [self.width], self.scale.float(), 1e-6) @ up).relu() @ down
        return x

    def _random(self, *shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=self._generator).to(self.device, torch.float16)
