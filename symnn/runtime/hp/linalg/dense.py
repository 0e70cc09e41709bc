"""Batched dense products, triangular solves and Cholesky factors, in calls short enough for a deadline to hold."""

from __future__ import annotations

import torch
from torch import Tensor

from symnn import limits

WORK_AT_ONCE = 2**32  # multiplications in one call: a few tenths of a second on a core, and enough for full speed
SYMMETRIC_FROM = 256  # columns; below this, more calls cost more than the products that they save


def _pieces(count: int, work: int) -> list[slice]:
    """Ranges of `count` columns, given the work of them all."""
    width = max(count * WORK_AT_ONCE // work, SYMMETRIC_FROM)
    return [slice(start, start + width) for start in range(0, count, width)]


def product(left: Tensor, right: Tensor) -> Tensor:
    limits.check()
    if (work := left.numel() * right.shape[-1]) <= WORK_AT_ONCE:
        return left @ right
    result = left.new_empty(*left.shape[:-1], right.shape[-1])
    for piece in _pieces(right.shape[-1], work):
        limits.check()
        result[..., piece] = left @ right[..., piece]
    return result


def square(matrices: Tensor) -> Tensor:
    """Each matrix's transpose times itself. Large ones skip most of the products that symmetry gives."""
    size = matrices.shape[-1]
    if size < SYMMETRIC_FROM:
        return matrices.mT @ matrices
    left, right = matrices[..., : size // 2], matrices[..., size // 2 :]
    result, half = matrices.new_empty(*matrices.shape[:-2], size, size), size // 2
    result[..., :half, :half], result[..., half:, half:] = square(left), square(right)
    result[..., half:, :half] = across = product(right.mT, left)
    result[..., :half, half:] = across.mT
    return result


def forward(lower: Tensor, right: Tensor) -> Tensor:
    """The solution of `lower @ x = right`."""
    if (work := lower.numel() * right.shape[-1] // 2) <= WORK_AT_ONCE:
        return torch.linalg.solve_triangular(lower, right, upper=False)
    result = torch.empty_like(right)
    for piece in _pieces(right.shape[-1], work):
        limits.check()
        result[..., piece] = torch.linalg.solve_triangular(lower, right[..., piece], upper=False)
    return result


def backward(lower: Tensor, right: Tensor) -> Tensor:
    """The solution of `lower.mT @ x = right`."""
    return torch.linalg.solve_triangular(lower.mT, right, upper=True)


def lower_factor(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Cholesky factors, and a nonzero code for each that fails. Large ones go by halves:

    L11 L11' = A11,   L11 L21' = A21',   L22 L22' = A22 - L21 L21'.
    """
    limits.check()
    size = matrices.shape[-1]
    if matrices.numel() * size // 6 <= WORK_AT_ONCE or size < SYMMETRIC_FROM:
        return torch.linalg.cholesky_ex(matrices)
    lower, half = matrices.new_zeros(matrices.shape).mT, size // 2
    first, failed = lower_factor(matrices[..., :half, :half])
    across = forward(first, matrices[..., half:, :half].mT)
    second, also_failed = lower_factor(square(across).neg_().add_(matrices[..., half:, half:]))
    lower[..., :half, :half], lower[..., half:, :half], lower[..., half:, half:] = first, across.mT, second
    return lower, failed | also_failed
