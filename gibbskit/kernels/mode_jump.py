"""Jumps between separate modes of one entry's conditional, which a slice cannot cross.

Warm-up scans the line for local maxima. Where it finds several, each later sweep adds an
independence Metropolis-Hastings proposal from a mixture of Cauchy distributions centred on them
(Tierney 1994). The mixture is fixed after warm-up, so the posterior stays exact.
"""

import attrs
import numpy as np
from numpy.random import Generator

from gibbskit.compiler import PassedByReference
from gibbskit.kernels.lines import EntryLine
from gibbskit.state import State

MAX_MODES, MAX_REFINED_PEAKS = 6, 24
COARSE_POINTS, FINE_POINTS = 144, 8192
SCAN_RANGE = 21.0  # The grid extends to sinh(SCAN_RANGE), or 7e8, slice widths each way.
NEGLIGIBLE_LOG_MASS = -16.0
CENTRE, SCALE, LOG_MASS = range(3)


@attrs.frozen(eq=False)
class ModeJump(PassedByReference):
    modes: np.ndarray
    """By entry and mode: `CENTRE`, `SCALE` and `LOG_MASS`."""
    mode_counts: np.ndarray
    grid: np.ndarray
    log_densities: np.ndarray

    @classmethod
    def allocate(cls, state: State, name: str, size: int) -> "ModeJump":
        modes = state.memory(f"{name} modes", np.zeros((size, MAX_MODES, 3)))
        counts = state.memory(f"{name} mode counts", np.zeros(size, np.int64))
        return cls(modes, counts, np.zeros(FINE_POINTS), np.zeros(FINE_POINTS))

    def step(self, line: EntryLine, j: int, width: float, state: State, rng: Generator) -> None:
        sweep, warmup = state.sweep, state.clock[1]
        is_scan_sweep = sweep in (warmup // 32, warmup // 8, warmup // 2) and sweep < warmup
        if not is_scan_sweep and self.mode_counts[j] < 2:
            return
        values = state.values
        x = line.get_coordinate(values, j, rng)
        if is_scan_sweep:
            self._scan_for_modes(line, values, j, x, width, rng)
        if self.mode_counts[j]:
            mode = self.modes[j, rng.integers(0, self.mode_counts[j])]
            proposal = mode[CENTRE] + mode[SCALE] * rng.standard_cauchy()
            level = line.evaluate_at(values, j, x) - rng.standard_exponential()
            level += np.log(self._compute_density(j, proposal) / self._compute_density(j, x))
            if line.evaluate_at(values, j, proposal) > level:
                return
        line.evaluate_at(values, j, x)

    def _compute_density(self, j: int, x: float) -> float:
        """The proposal's density, up to a constant."""
        total = 0.0
        for k in range(self.mode_counts[j]):
            mode = self.modes[j, k]
            total += 1 / (mode[SCALE] + (x - mode[CENTRE]) ** 2 / mode[SCALE])
        return total

    def _scan_for_modes(
        self, line: EntryLine, values: np.ndarray, j: int, x: float, width: float, rng: Generator
    ) -> None:
        """Replace the modes of entry j by those on a grid whose spacing grows away from `x`."""
        grid, log_densities = self.grid, self.log_densities
        size = peak_count = 0
        # Several peaks on the coarse grid suggest more between its points.
        while size == 0 or (size == COARSE_POINTS and peak_count > 3):
            size = FINE_POINTS if size else COARSE_POINTS
            self._fill_grid(j, x, width, size, rng.random())
            for i in range(size):
                log_densities[i] = line.evaluate_at(values, j, grid[i])
            peak_count = 0
            for i in range(1, size - 1):
                peak_count += self._is_peak(i)
        self.mode_counts[j] = 0
        for _ in range(min(peak_count, MAX_REFINED_PEAKS) if peak_count > 1 else 0):
            peak_index = 0
            for i in range(1, size - 1):
                if self._is_peak(i) and (
                    peak_index == 0 or log_densities[i] > log_densities[peak_index]
                ):
                    peak_index = i
            step = min(
                grid[peak_index + 1] - grid[peak_index], grid[peak_index] - grid[peak_index - 1]
            )
            self._refine_mode(line, values, j, grid[peak_index], log_densities[peak_index], step)
            log_densities[peak_index] = np.nan  # Neither it nor a neighbour is a peak any more.

    def _fill_grid(self, j: int, x: float, width: float, size: int, offset: float) -> None:
        """The modes found so far, and `x`, replace their nearest grid points."""
        spacing = 2 * SCAN_RANGE / size
        for i in range(size):
            self.grid[i] = x + width * np.sinh((i + offset) * spacing - SCAN_RANGE)
        for k in range(self.mode_counts[j] + 1):
            point = self.modes[j, k, CENTRE] if k < self.mode_counts[j] else x
            index = (np.arcsinh((point - x) / width) + SCAN_RANGE) / spacing - offset + 0.5
            if 0 <= index < size:
                self.grid[int(index)] = point

    def _is_peak(self, i: int) -> bool:
        return self.log_densities[i - 1] + 1e-6 < self.log_densities[i] >= self.log_densities[i + 1]

    def _refine_mode(
        self, line: EntryLine, values: np.ndarray, j: int, x: float, log_density: float, step: float
    ) -> None:
        """Maximize from `x` by pattern search, and keep the mode unless its mass is negligible."""
        flat_count = 0
        for _ in range(80):
            left, right = (
                line.evaluate_at(values, j, x - step),
                line.evaluate_at(values, j, x + step),
            )
            neighbour_log_density = left if left > right else right
            if neighbour_log_density > log_density:
                x, log_density = x - step if left > right else x + step, neighbour_log_density
                continue
            flat_count = flat_count + 1 if neighbour_log_density > log_density - 0.5 else 0
            if flat_count == 2:
                break
            step /= 2
        self._insert_mode(j, x, 2 * step, log_density + np.log(step))

    def _insert_mode(self, j: int, centre: float, scale: float, log_mass: float) -> None:
        """Keep the modes of entry j in descending order of mass."""
        modes, count = self.modes[j], self.mode_counts[j]
        for k in range(min(count + 1, MAX_MODES)):
            if k == count or log_mass > modes[k, LOG_MASS]:
                centre, modes[k, CENTRE] = modes[k, CENTRE], centre
                scale, modes[k, SCALE] = modes[k, SCALE], scale
                log_mass, modes[k, LOG_MASS] = modes[k, LOG_MASS], log_mass
        count = min(count + 1, MAX_MODES)
        while modes[count - 1, LOG_MASS] < modes[0, LOG_MASS] + NEGLIGIBLE_LOG_MASS:
            count -= 1
        self.mode_counts[j] = count
