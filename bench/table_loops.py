"""The whole jobs of `tables` as loops: over all rows for Numba, and over one for ``map_rows``."""

from __future__ import annotations

import numpy as np
from numba import njit, prange

WINDOW, TOP = 60, 10
_DISCOUNTS = 1 / np.log2(np.arange(TOP) + 2)


def sessions_loop(spent_in, lasted, counts, order, offsets, time, spent, gap):
    """`order` lists each user's events, in any order. A user's sessions start at its offset."""
    for user in prange(len(offsets) - 1):
        events = order[offsets[user] : offsets[user + 1]]
        times = time[events]
        for i in range(1, len(events)):  # a user has few events, so an insertion sort is quickest
            event, when, j = events[i], times[i], i
            while j and times[j - 1] > when:
                events[j], times[j] = events[j - 1], times[j - 1]
                j -= 1
            events[j], times[j] = event, when
        session, began = offsets[user] - 1, times[0]
        for i in range(len(events)):
            if i == 0 or times[i] - times[i - 1] > gap:
                session, began = session + 1, times[i]
            spent_in[session] += spent[events[i]]
            lasted[session] = times[i] - began
        counts[user] = session + 1 - offsets[user]


def sessions_of(times, spent, gap):
    spent_in, lasted = np.zeros(len(times)), np.empty(len(times), np.int64)
    session, began = -1, 0
    for i in range(len(times)):
        if i == 0 or times[i] - times[i - 1] > gap:
            session, began = session + 1, times[i]
        spent_in[session] += spent[i]
        lasted[session] = times[i] - began
    return spent_in[: session + 1], lasted[: session + 1]


@njit
def _summarise(row, means):
    filled, total = row.copy(), 0.0
    for i in range(len(row)):
        if i and np.isnan(filled[i]):
            filled[i] = filled[i - 1]
        total += filled[i] - (filled[i - WINDOW] if i >= WINDOW else 0)
        means[i] = total / min(i + 1, WINDOW)
    return np.median(filled)


def series_loop(means, medians, data, offsets):
    for r in prange(len(offsets) - 1):
        start, stop = offsets[r], offsets[r + 1]
        medians[r] = _summarise(data[start:stop], means[start:stop])


def series_of(row):
    means = np.empty(len(row))
    return means, _summarise(row, means)


def closest_pairs_loop(out, x, y, offsets):
    for r in prange(len(offsets) - 1):
        least = np.float32(np.inf)
        for i in range(offsets[r], offsets[r + 1]):
            for j in range(i + 1, offsets[r + 1]):
                least = min(least, (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2)
        out[r] = least


def closest_pair_of(x, y):
    least = np.float32(np.inf)
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            least = min(least, (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2)
    return least


def nearest_leptons_loop(out, x, y, offsets, lepton_x, lepton_y, lepton_offsets):
    for r in prange(len(offsets) - 1):
        for i in range(offsets[r], offsets[r + 1]):
            least = np.float32(np.inf)
            for j in range(lepton_offsets[r], lepton_offsets[r + 1]):
                least = min(least, (x[i] - lepton_x[j]) ** 2 + (y[i] - lepton_y[j]) ** 2)
            out[i] = least


def nearest_leptons_of(x, y, lepton_x, lepton_y):
    out = np.empty(len(x), np.float32)
    for i in range(len(x)):
        least = np.float32(np.inf)
        for j in range(len(lepton_x)):
            least = min(least, (x[i] - lepton_x[j]) ** 2 + (y[i] - lepton_y[j]) ** 2)
        out[i] = least
    return out


@njit
def _gains_of_the_top(keys, gain):
    """The gains of the `TOP` documents with the greatest keys, in that order."""
    best, gains = np.full(TOP, -np.inf), np.zeros(TOP)
    for i in range(len(keys)):
        if keys[i] > best[TOP - 1]:
            j = TOP - 1
            while j and best[j - 1] < keys[i]:
                best[j], gains[j] = best[j - 1], gains[j - 1]
                j -= 1
            best[j], gains[j] = keys[i], gain[i]
    return gains


@njit
def ranking_of(score, gain):
    top, ideal = _gains_of_the_top(score, gain), _gains_of_the_top(gain, gain)
    found, possible, hits, relevant = 0.0, 0.0, 0, 0
    for k in range(TOP):
        found += top[k] * _DISCOUNTS[k]
        possible += ideal[k] * _DISCOUNTS[k]
        hits += top[k] > 0
    for i in range(len(gain)):
        relevant += gain[i] > 0
    return found / possible, hits / relevant


def ranking_loop(ndcg, recall, score, gain, offsets):
    for r in prange(len(offsets) - 1):
        start, stop = offsets[r], offsets[r + 1]
        ndcg[r], recall[r] = ranking_of(score[start:stop], gain[start:stop])
