"""The generator's source of chance.

Every choice is made from one number, and zero always makes the simplest choice. A query is
therefore a list of numbers, and a shorter list with more zeros is a simpler query.
"""
import random


class Dice:
    def __init__(self, seed=None, replay=()):
        self.source = random.Random(seed).random if seed is not None else self._replay
        self.replay = iter(replay)
        self.thrown = []

    def _replay(self):
        return next(self.replay, 0.0)

    def throw(self):
        self.thrown.append(self.source())
        return self.thrown[-1]

    def chance(self, probability):
        return self.throw() > 1 - probability

    def between(self, low, high):
        return low + int(self.throw() * (high - low + 1))

    def pick(self, choices):
        return choices[int(self.throw() * len(choices))]

    def weighted(self, *pairs):
        """Each pair is a weight and a choice."""
        point = self.throw() * sum(weight for weight, _ in pairs)
        for weight, choice in pairs:
            point -= weight
            if point < 0:
                return choice
        return pairs[0][1]

    def some(self, choices, low, high):
        rest = list(choices)
        count = min(self.between(low, high), len(rest))
        return [rest.pop(self.between(0, len(rest) - 1)) for _ in range(count)]
