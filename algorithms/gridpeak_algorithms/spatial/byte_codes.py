"""Points rounded to a byte for each axis, whose distances rule out nearly all of many centres.

If it pays, a point is projected on the centres' leading principal axes. Then it is scaled, drawn
into a box and a ball, and rounded. Only the rounding can lengthen a distance, and by a known
amount. So the distance between two codes bounds the true one from below, and the few centres that
it does not rule out are measured. A processor multiplies four times as many bytes as floats.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gridpeak_algorithms.kernels.arrays import by_row
from gridpeak_algorithms.kernels.jit import in_threads, kernel, strict_kernel, summing_kernel
from gridpeak_algorithms.kernels.simd import (
    across,
    aligned_zeros,
    at_most,
    byte_products,
    fill,
    load,
    lowest_bit,
    store,
)

from .pairwise import few_of
from .row_squares import close_call, rounding_of, square_between

_LANES = 32  # centres in a vector
_BLOCK = 32  # rows that meet each vector of centres while it is in the cache
_SPAN = 128  # axes that are summed in 16 bits
# With codes in this box, two products fit 16 bits. In this ball, so does half a squared distance.
_BOX, _BALL = 90, 175


class Coder(NamedTuple):
    origin: np.ndarray  # (d,) in the points' float width
    scale: np.floating
    basis: np.ndarray  # (p / 16, d, 16) float32 orthonormal axes, or none to keep all d


class Table(NamedTuple):
    """The centres' codes. The last centre fills up the last vector."""

    negated: np.ndarray  # (vectors, pairs of axes, 16) uint32, each with two centres' two bytes
    halves: np.ndarray  # (vectors, spans, 32) uint16: the part of a score that no row changes
    error: float  # the longest way that rounding moved a centre


class ByteCodes:
    """(k, d) centres, coded for points in the coder's float width."""

    def __init__(self, centres: np.ndarray, coder: Coder) -> None:
        self.centres = centres = by_row(centres.astype(coder.origin.dtype, copy=False))
        self.coder = coder
        k, (n_spans, span) = len(centres), _spans(16 * len(coder.basis) or centres.shape[1])
        padded = k + -k % _LANES
        codes, errors = np.zeros((padded, n_spans, span), np.int16), np.zeros((2, padded))
        _encode(centres, 0, k, self.coder, codes, errors)
        codes[k:] = codes[k - 1]
        squares = np.einsum("ijk,ijk->ij", codes, codes, dtype=np.int32)
        halves = ((squares + 1) // 2 + _BOX * codes.sum(axis=2)).astype(np.uint16)
        pairs = (-codes).astype(np.int8).reshape(padded, -1).view(np.uint16)
        negated = aligned_zeros((padded // _LANES, pairs.shape[1], _LANES), np.uint16)
        negated[:] = _in_vectors(pairs)
        self.table = Table(negated.view(np.uint32), _in_vectors(halves).copy(), errors[0].max())

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """(n,) int32: the nearest centre, or -1 where too many are left to measure."""
        return self._search(points, 0)[:, 0]

    def shortlists(self, points: np.ndarray, length: int) -> np.ndarray:
        """(n, length) int32: about the nearest centres, or -1 first if codes cannot rank them."""
        return self._search(points, length)

    def _search(self, points: np.ndarray, length: int) -> np.ndarray:
        found = np.empty((len(points), max(length, 1)), np.int32)
        rounding = rounding_of(points)
        given = by_row(points), self.centres, self.coder, self.table, rounding, length, found
        in_threads(partial(_search, *given), len(points), self.table.negated.size)
        return found


def _spans(n_axes: int) -> tuple[int, int]:
    """Their number, and their even length."""
    n_spans = -(-n_axes // _SPAN)
    return n_spans, 2 * -(-n_axes // (2 * n_spans))


def _in_vectors(values: np.ndarray) -> np.ndarray:
    return values.reshape(-1, _LANES, values.shape[1]).transpose(0, 2, 1)


def coder_for(points: np.ndarray, axes: np.ndarray | None = None) -> Coder:
    """Most points like these fit the box and the ball. The others only get weaker bounds."""
    some = few_of(points)
    origin = np.sort(some, axis=0)[len(some) // 2]
    some = some - origin if axes is None else (some - origin) @ axes.T
    basis = aligned_zeros((0 if axes is None else len(axes) // 16, len(origin), 16), np.float32)
    if axes is not None:
        basis[:] = axes.reshape(len(basis), 16, -1).transpose(0, 2, 1)
    n_spans, span = _spans(some.shape[1])
    lengths = np.sqrt(np.add.reduceat(some**2, np.arange(n_spans) * span, axis=1).max(axis=1))
    steps = np.sort(np.maximum(lengths / _BALL, abs(some).max(axis=1) / _BOX))
    scale = points.dtype.type(
        1 / max(steps[len(steps) * 15 // 16], 256 * float(np.finfo(points.dtype).tiny))
    )
    return Coder(origin.astype(points.dtype), scale, basis)


@summing_kernel
def _encode(
    rows: np.ndarray, start: int, stop: int, coder: Coder, codes: np.ndarray, errors: np.ndarray
) -> None:
    """The (n, spans, span) codes of these rows. The (2, n) `errors` get a bound on how far rounding
    moved each, and how far it was drawn in before that."""
    origin, scale, basis = coder
    d, (n_spans, span), lengths = rows.shape[1], codes.shape[1:], np.zeros(4)
    centred = np.zeros((4, max(d, n_spans * span)), np.float32)
    placed = np.zeros(centred.shape, np.float32) if len(basis) else centred
    width, box, far = centred.shape[1], np.float32(_BOX), np.float32(1e12)
    for first in range(start, stop, 4):
        for i in range(min(4, stop - first)):
            row, out, square = rows[first + i], centred[i], np.float32(0)
            for j in range(d):
                out[j] = min(max(np.float32((row[j] - origin[j]) * scale), -far), far)
                square += out[j] * out[j]
            lengths[i] = np.sqrt(square)
        for strip in range(len(basis)):
            s0 = s1 = s2 = s3 = fill(load(basis, 0, 16), 0)
            for j in range(d):
                axes = load(basis, 16 * (strip * d + j), 16)
                s0 = s0 + axes * fill(axes, centred[0, j])
                s1 = s1 + axes * fill(axes, centred[1, j])
                s2 = s2 + axes * fill(axes, centred[2, j])
                s3 = s3 + axes * fill(axes, centred[3, j])
            for i, total in enumerate((s0, s1, s2, s3)):
                store(placed, i * width + 16 * strip, total)
        for i in range(min(4, stop - first)):
            moved, error = np.float32(0), 0.01 + lengths[i] * (d + 8) * 2.0**-20  # of float32
            drawn = np.float32(0)
            for at in range(n_spans):
                values, code = placed[i, at * span : (at + 1) * span], codes[first + i - start, at]
                square = np.float32(0)
                for j in range(span):
                    inside = min(max(values[j], -box), box)
                    drawn += (values[j] - inside) * (values[j] - inside)
                    values[j], square = inside, square + inside * inside
                shrink = np.float32(_BALL / max(np.sqrt(square), _BALL))
                drawn += np.float32(square * (1 - shrink) ** 2)
                for j in range(span):
                    whole = np.rint(values[j] * shrink)
                    moved += (whole - values[j] * shrink) * (whole - values[j] * shrink)
                    code[j] = np.int16(np.int32(whole))
            errors[0, first + i - start] = error + np.sqrt(moved)
            errors[1, first + i - start] = np.sqrt(drawn)


@kernel
def _score(
    codes: np.ndarray, n: int, table: Table, shift: int, scores: np.ndarray, lowest: np.ndarray
) -> None:
    """Half the squared distance from n codes to each centre's, shifted right. Sums wrap around on
    the way, and come out right. `lowest` gets each row's least score in each lane."""
    negated, halves, _ = table
    n_spans, n_pairs = codes.shape[1], codes.shape[2] // 2
    words, own = (
        np.empty((_BLOCK, n_spans * n_pairs), np.uint32),
        np.zeros((_BLOCK, n_spans), np.uint16),
    )
    for i in range(n):
        for at in range(n_spans):
            code, word, square = codes[i, at], words[i, at * n_pairs :], np.int32(0)
            for j in range(n_pairs):
                a, b = np.int32(code[2 * j]), np.int32(code[2 * j + 1])
                word[j] = np.uint32((a + _BOX) + ((b + _BOX) << 8)) * np.uint32(0x10001)
                square = np.int32(square + a * a + b * b)
            own[i, at] = square // 2
    zero = fill(load(halves, 0, _LANES), 0)
    shifts = fill(zero, shift)
    for i in range(_BLOCK):
        store(lowest, i * _LANES, fill(zero, 2**16 - 1))
    for vector in range(len(negated)):
        for i in range(0, n, 4):
            t0 = t1 = t2 = t3 = zero
            w0, w1, w2, w3 = words[i], words[i + 1], words[i + 2], words[i + 3]
            for at in range(n_spans):
                half = load(halves, _LANES * (vector * n_spans + at), _LANES)
                s0, s1 = half + fill(half, own[i, at]), half + fill(half, own[i + 1, at])
                s2, s3 = half + fill(half, own[i + 2, at]), half + fill(half, own[i + 3, at])
                for pair in range(at * n_pairs, (at + 1) * n_pairs):
                    word_at = np.uint64(pair)
                    theirs = load(negated, 16 * (vector * n_spans * n_pairs + pair), 16)
                    s0 = s0 + byte_products(fill(theirs, w0[word_at]), theirs)
                    s1 = s1 + byte_products(fill(theirs, w1[word_at]), theirs)
                    s2 = s2 + byte_products(fill(theirs, w2[word_at]), theirs)
                    s3 = s3 + byte_products(fill(theirs, w3[word_at]), theirs)
                t0, t1 = t0 + (s0 >> shifts), t1 + (s1 >> shifts)
                t2, t3 = t2 + (s2 >> shifts), t3 + (s3 >> shifts)
            for turn, total in enumerate((t0, t1, t2, t3)):
                store(scores, (i + turn) * scores.shape[1] + _LANES * vector, total)
                place = (i + turn) * _LANES
                store(lowest, place, min(total, load(lowest, place, _LANES)))


@kernel
def _search(
    rows: np.ndarray,
    centres: np.ndarray,
    coder: Coder,
    table: Table,
    rounding: float,
    length: int,
    found: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Shortlists of this length, or with none the nearest centres."""
    k, n_spans, shift = len(centres), table.halves.shape[1], 0
    while 2**shift < n_spans:
        shift += 1
    codes = np.zeros((_BLOCK, n_spans, 2 * table.negated.shape[1] // n_spans), np.int16)
    scores = np.empty((_BLOCK, _LANES * (len(table.halves) | 1)), np.uint16)
    lowest, errors = np.empty((_BLOCK, _LANES), np.uint16), np.empty((2, _BLOCK))
    # Beyond so many, the next way of searching costs less than measuring them.
    left = np.empty(max(32, k // (24 if len(coder.basis) else 5)), np.int32)
    for first in range(start, stop, _BLOCK):
        n = min(_BLOCK, stop - first)
        _encode(rows, first, first + n, coder, codes, errors)
        _score(codes, n, table, shift, scores, lowest)
        for i in range(n):
            own, least = scores[i], across(load(lowest, i * _LANES, _LANES), "min")
            slack = errors[0, i] + table.error
            if length:
                listed = found[first + i]
                _shortlist(own, k, lowest[i], left, listed)
                reach = np.sqrt(own[listed[-1]] * 2.0 ** (shift + 1))
                if not reach > slack + 2 * errors[1, i]:
                    listed[0] = -1
                continue
            _below(own, k, least, left[:1])
            winner, best, second = (
                left[0],
                square_between(rows[first + i], centres[left[0]]),
                np.inf,
            )
            reach = np.sqrt(best * (1 + rounding)) * coder.scale + slack
            limit, guess = reach * reach / 2 ** (shift + 1) + n_spans, winner
            n_left = _below(own, k, np.uint16(min(limit, 2**16 - 1)), left)
            if n_left == len(left) or not limit < 2**16:
                found[first + i, 0] = -1
                continue
            for c in left[:n_left]:
                if c != guess and own[c] <= limit:
                    square = square_between(rows[first + i], centres[c])
                    second = min(second, max(best, square))
                    if square < best:
                        winner, best = c, square
                        reach = np.sqrt(best * (1 + rounding)) * coder.scale + slack
                        limit = reach * reach / 2 ** (shift + 1) + n_spans
            if second <= best * (1 + rounding):
                winner = close_call(rows[first + i], centres, left[:n_left])
            found[first + i, 0] = winner


@strict_kernel
def _below(scores: np.ndarray, k: int, limit: np.uint16, found: np.ndarray) -> int:
    """List the centres with a score up to the limit, until `found` is full, and count them."""
    n, limits = 0, fill(load(scores, 0, _LANES), limit)
    for first in range(0, k, _LANES):
        bits = at_most(load(scores, first, _LANES), limits)
        while bits:
            found[n] = first + lowest_bit(bits)
            n += found[n] < k
            bits &= bits - 1
            if n == len(found):
                return n
    return n


@strict_kernel
def _shortlist(
    scores: np.ndarray, k: int, lowest: np.ndarray, left: np.ndarray, found: np.ndarray
) -> None:
    """The least scores of some lanes give a limit, below which are a few more than are wanted."""
    limit = np.uint16(0)
    for _ in range(len(found)):
        lanes = load(lowest, 0, _LANES)
        limit = across(lanes, "min")
        lowest[lowest_bit(at_most(lanes, fill(lanes, limit)))] = 2**16 - 1
    n = _below(scores, k, limit, left)
    for turn in range(len(found)):
        pick = min(turn, n - 1)
        for other in range(turn + 1, n):
            pick = other if scores[left[other]] < scores[left[pick]] else pick
        found[turn] = left[pick]
        left[pick] = left[min(turn, n - 1)]
