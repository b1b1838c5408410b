"""Tells whether adding and subtracting groups can single out fewer than `min_group` people.

Rows that are in exactly the same groups form an *atom*. A group is a set of atoms, kept as the
bits of an integer. What sums and differences of groups leave over, their exclusive-or leaves over
too, so the question is whether the span of the groups over GF(2) holds a small set.

Such a set has no large atom, so those are eliminated first. Usually nothing is left, which proves
the groups safe. The rest is the search for a light code word, which has no fast exact method.
It always finds one atom, and the difference of two groups. Information-set decoding (Lee and
Brickell) very likely finds the others.
"""

import random
from collections.abc import Iterable, Sequence
from itertools import starmap

# Trials cost more with many atoms and groups, and each is then less likely to miss.
FEWEST_TRIALS, MOST_TRIALS, BUDGET = 3, 24, 4 * 10**10
# Work on the first atoms alone is quick, however many there are.
FIRST_ATOMS = 1 << 14


class Span:
    def __init__(self, atoms: Sequence[Sequence[int]], min_group: int, groups: int) -> None:
        """Takes the people in each atom. Of a large one, `min_group` of them are enough."""
        self._atoms, self._min_group = atoms, min_group
        large = (at for at, people in enumerate(atoms) if len(people) >= min_group)
        self._large = bits(large, len(atoms))
        # Each of these atoms has a person of its own, so a set that holds enough of them is large.
        own = {people[0]: at for at, people in enumerate(atoms[:FIRST_ATOMS]) if people}
        self._sample = bits(own.values(), len(atoms))
        self._random = random.Random(0)
        self._groups = [0]
        # Each basis maps a pivot bit to a set.
        self._with_large: dict[int, int] = {}
        trials = min(max(BUDGET // (1 + groups**2 * len(atoms)), FEWEST_TRIALS), MOST_TRIALS)
        self._trials: list[dict[int, int]] = [{} for _ in range(trials)]

    def add(self, group: int, *, known: bool = False) -> bool:
        """Add the group, unless it is not yet `known` and would single people out."""
        small = group
        while large := small & self._large:
            if (pivot := large.bit_length()) not in self._with_large:
                self._with_large[pivot] = small
                self._groups.append(group)
                return True
            small ^= self._with_large[pivot]
        pairs = [(_reduced(small, basis), basis) for basis in self._trials]
        if not pairs[0][0]:  # It is in the span already.
            self._groups.append(group)
            return True
        if not known:
            sums = [(rest, [0, *basis.values()]) for rest, basis in pairs]
            if any(starmap(self._any_small, [(group, self._groups), *sums])):
                return False
        self._groups.append(group)
        for rest, basis in pairs:
            start = self._random.randrange(min(rest.bit_length(), FIRST_ATOMS))
            above = rest >> start << start
            pivot = above & -above
            basis.update({key: other ^ rest for key, other in basis.items() if other & pivot})
            basis[pivot] = rest
        return True

    def _any_small(self, atoms: int, others: list[int]) -> bool:
        """Whether these atoms differ from any of the others by a small set."""
        sample, least = self._sample, self._min_group
        sampled = atoms & sample
        close = (other for other in others if (other & sample ^ sampled).bit_count() < least)
        return any(self._is_small(atoms ^ other) for other in close)

    def _is_small(self, atoms: int) -> bool:
        people: set[int] = set()
        while atoms and len(people) < self._min_group:
            people.update(self._atoms[at := atoms.bit_length() - 1])
            atoms ^= 1 << at
        return len(people) < self._min_group


def _reduced(group: int, basis: dict[int, int]) -> int:
    for pivot, other in basis.items():
        if group & pivot:
            group ^= other
    return group


def bits(places: Iterable[int], size: int) -> int:
    found = bytearray(size // 8 + 1)
    for at in places:
        found[at >> 3] |= 1 << (at & 7)
    return int.from_bytes(found, "little")
