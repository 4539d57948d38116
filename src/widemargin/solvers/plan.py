"""Every choice of method and size, made from counts alone so that a fit repeats exactly."""

import math
from dataclasses import dataclass

from widemargin.kernels.matrix import KernelMatrix
from widemargin.machine.threads import LONGEST_CALL

# The kernel rows of a problem this large still fit the processor's cache, more or less.
_DIRECT_LIMIT = 2000
_USUAL_WORKING_SET = 1024
# SMO steps for each variable that moves, above which a problem counts as hard.
_HARD = 6
_MAX_INTERIOR_RANK = 1500


def suits_coarse_rows(problem_rows: int) -> bool:
    """Quantised rows pay in a decomposition, which corrects only the gradients that need it."""
    return problem_rows > _DIRECT_LIMIT


def worth_keeping_products(n_rows: int, terms: float, n_kernels: int, spare_bytes: float) -> bool:
    """Whether to store all dot products for kernels that differ in gamma. Looking one up costs about 16 terms."""
    return 4 * n_rows**2 <= spare_bytes and terms > 48 and n_kernels > 1


@dataclass(frozen=True)
class Plan:
    direct_limit: int
    """Problems of up to this many variables are solved whole; larger ones by decomposition."""
    problem_bytes: float
    """The share of the cache that one running problem may fill."""
    costly: bool
    """Whether kernel values take more time than everything else."""

    @classmethod
    def choose(cls, matrix: KernelMatrix, n_problems: int, cache_bytes: float) -> "Plan":
        problem_bytes = cache_bytes / min(n_problems, 2)
        fits = max(64, int(math.sqrt(problem_bytes / 12)))
        direct_limit = min(_DIRECT_LIMIT, fits, int(math.sqrt(4 * LONGEST_CALL / matrix.cost)))
        return cls(direct_limit if matrix.in_memory else 0, problem_bytes, costly=matrix.cost > 120)

    def suits_float32(self, size: int) -> bool:
        """On a textbook's few rows float32 saves nothing, and float64 gives the textbook's digits."""
        return size > 100

    def suits_storing(self, size: int) -> bool:
        """Whether to compute all of a problem's values at once, from a kernel that is only known in blocks."""
        return size <= _DIRECT_LIMIT and 16 * size**2 <= self.problem_bytes

    def largest_working_set(self, precise: bool) -> int:
        """Two thirds of a problem's memory hold kernel rows."""
        return max(64, int(math.sqrt(2 / 3 * self.problem_bytes / (8 if precise else 4))))

    def max_free(self, precise: bool) -> int:
        """The rest holds the Newton step's matrices."""
        return max(32, min(2500, int(math.sqrt(self.problem_bytes / 3 / (12 if precise else 8)))))

    def get_max_rank(self, size: int, step_count: int) -> int:
        """Return the highest kernel rank at which the interior point method is worth trying after `step_count` steps.

        Its cost grows as `size * rank²`, and SMO's as `size²` at best. It holds three copies of the kernel's factor.
        """
        rank = (7 if step_count < 40 * size else 25) * math.sqrt(size)
        return int(min(rank, size + 1, _MAX_INTERIOR_RANK, self.problem_bytes / (24 * size)))

    @property
    def fetch(self) -> int:
        """The most kernel rows computed together when one is missing. The columns are read once for them all."""
        return 48 if self.costly else 8

    def admission(self, n_seen: int) -> int:
        """How many unseen variables join for the next stage."""
        return max((2 if self.costly else 1) * n_seen, min(_USUAL_WORKING_SET, self.largest_working_set(precise=True)))

    def stage_ease(self, wakes: int) -> float:
        """The share of its opening gap at which a stage ends, and more variables are brought in."""
        return 0.0 if wakes else 0.1

    @property
    def ease(self) -> float:
        """The share of its gap that a working set is left with: the rest of the problem will move its target."""
        return 0.05 if self.costly else 0.07

    def working_set(self, n_active: int, n_free: int, n_violators: int, steps_per_move: float, precise: bool) -> int:
        """Room for the free variables and some newcomers; or for all the active ones, if they are not many more.

        Every SMO step passes over the whole set, so the more steps a variable needs, the fewer newcomers are let in.
        """
        newcomers = min(4 * n_violators + max(128, n_free // 7), max(_USUAL_WORKING_SET - n_free, n_free))
        if steps_per_move > _HARD:
            newcomers = min(newcomers, max(256, n_free // 4))
        size, largest = n_free + newcomers, self.largest_working_set(precise)
        if self.costly:
            size += n_free
        else:
            size = min(size, (4 if steps_per_move > _HARD else 2) * _USUAL_WORKING_SET)
        return n_active if n_active <= min((2.5 if self.costly else 1.25) * size, largest) else min(size, largest)

    def spare_rows(self, n_free: int) -> int:
        """How many settled variables stay active, because they are the nearest to moving."""
        return max(256, int(1.25 * n_free)) if self.costly else max(_USUAL_WORKING_SET, int(1.5 * n_free))

    @property
    def reach(self) -> float:
        """Within a stage, variables nearer to moving than this share of the gap stay active too."""
        return 0.0 if self.costly else 0.25

    def max_effort(self, size: int) -> float:
        """Cycles after which a solve gives way, so that variables that have settled can be dropped from it."""
        return LONGEST_CALL / 4 if self.costly else min(150 * size**2 + 3e7, LONGEST_CALL / 4)
