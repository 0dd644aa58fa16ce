"""Integrates a continuous latent out of a row's likelihood, by adaptive quadrature in log space.

The coordinate is centre + scale · sinh(t), which resolves a narrow peak at the centre and reaches
polynomial tails in a few steps of t. Panels of five nodes in t are added until the prior's tails
are negligible, then bisected around unresolved peaks, around thresholds, and wherever Simpson's
rule at two step sizes disagrees.
"""

import attrs
import numpy as np

from gibbskit.analysis.latents.steps import Integrand
from gibbskit.analysis.latents.summation import is_tail_negligible
from gibbskit.compiler import PassedByReference

T, LOG_PRIOR, LOG_LIKELIHOOD, LOG_TERM, REGION = range(5)
"""Columns of `nodes`. `LOG_PRIOR` and `LOG_TERM` include the Jacobian of t."""
LOG_AREA, LOG_ERROR = range(2)
"""Columns of `panels`. Panel k has the nodes 4k to 4k + 4."""
MAX_PANELS, MAX_T, MIN_PANEL_WIDTH = 256, 80.0, 1e-11
LOG_TOLERANCE = float(np.log(5e-4))
"""Of a panel's error bound, relative to the largest panel."""


@attrs.frozen(eq=False)
class Quadrature(PassedByReference):
    integrand: Integrand
    is_smooth: bool
    """Whether the integrand has no thresholds, and so may be Gaussian."""
    width: np.ndarray = attrs.field(factory=lambda: np.ones(1))
    """The width of the last peak, as the initial estimate for the next."""
    nodes: np.ndarray = attrs.field(factory=lambda: np.empty((4 * MAX_PANELS + 1, 5)))
    panels: np.ndarray = attrs.field(factory=lambda: np.empty((MAX_PANELS, 2)))

    def run(self) -> None:
        start = self.integrand.start()
        log_prior, log_likelihood, region = self.integrand.evaluate(start, False)
        centre, width, log_peak, is_gaussian = self.locate_peak(start, log_prior + log_likelihood)
        if is_gaussian:
            log_integral, converged = log_peak + np.log(width * np.sqrt(2 * np.pi)), True
        else:
            count, is_covered = self.cover_support(centre, 2 * width)
            count, is_resolved = self.refine_panels(count, centre, 2 * width)
            log_integral, converged = self.sum_panels(count), is_covered and is_resolved
        self.integrand.finish(log_integral, log_integral - np.log(width), region, converged)

    def evaluate_log_term(self, coordinate: float, can_skip: bool) -> float:
        log_prior, log_likelihood, _ = self.integrand.evaluate(coordinate, can_skip)
        return log_prior + log_likelihood

    def locate_peak(self, centre: float, height: float) -> tuple[float, float, float, bool]:
        """Newton steps to a centre, width and log height. Only speed depends on their success."""
        step = self.width[0]
        for _ in range(8):
            left = self.evaluate_log_term(centre - step, True)
            right = self.evaluate_log_term(centre + step, True)
            curvature = 2 * height - left - right
            if curvature == np.inf and self.is_smooth:
                step /= 10
                continue
            if not 0 < curvature < np.inf:
                break
            width, shift = step / np.sqrt(curvature), step * (right - left) / (2 * curvature)
            peak_height = self.evaluate_log_term(centre + shift, True)
            predicted = height + 0.5 * (shift / width) ** 2
            if (
                self.is_smooth
                and abs(peak_height - predicted) < 1e-7 * (1 + abs(height))
                and self.has_gaussian_tails(centre + shift, width, peak_height)
            ):
                self.width[0] = width
                return centre + shift, width, peak_height, True
            if peak_height > height:
                centre, height = centre + shift, peak_height
            step = min(max(width, step / 30), step * 10)
            if 0.1 < curvature < 10 and abs(shift) < 2 * width:
                self.width[0] = step
                break
        return centre, step, height, False

    def has_gaussian_tails(self, centre: float, width: float, height: float) -> bool:
        """Test so far from the peak that another mode, or any other tail shape, would show."""
        for distance in (-1e3, 1e3):
            drop = height - self.evaluate_log_term(centre + distance * width, False)
            if not abs(drop / (0.5 * distance**2) - 1) < 1e-6:
                return False
        return True

    def evaluate_node(self, index: int, t: float, centre: float, scale: float) -> None:
        growth = np.exp(t)
        coordinate = centre + scale * 0.5 * (growth - 1 / growth)
        log_prior, log_likelihood, region = self.integrand.evaluate(coordinate, True)
        log_prior += np.log(scale * 0.5 * (growth + 1 / growth))
        node = self.nodes[index]
        node[T], node[LOG_PRIOR], node[LOG_LIKELIHOOD] = t, log_prior, log_likelihood
        node[LOG_TERM], node[REGION] = log_prior + log_likelihood, region

    def cover_support(self, centre: float, scale: float) -> tuple[int, bool]:
        """Add panels on both sides. Returns their count, and whether both tails are negligible."""
        nodes, last, is_covered = self.nodes, 0, True
        self.evaluate_node(0, 0.0, centre, scale)
        log_peak, max_likelihood = nodes[0, LOG_TERM], nodes[0, LOG_LIKELIHOOD]
        for direction in (-1.0, 1.0):
            t = 0.0
            while True:
                step = 0.25 if t < 4 else 0.5
                for _ in range(4):
                    t, last = t + step, last + 1
                    self.evaluate_node(last, direction * t, centre, scale)
                    log_peak = max(log_peak, nodes[last, LOG_TERM])
                    max_likelihood = max(max_likelihood, nodes[last, LOG_LIKELIHOOD])
                edge, inner = nodes[last], nodes[last - 1]
                is_rising = edge[LOG_LIKELIHOOD] > inner[LOG_LIKELIHOOD] + 0.1
                if edge[LOG_PRIOR] <= inner[LOG_PRIOR] and is_tail_negligible(
                    edge[LOG_PRIOR], max_likelihood, log_peak, is_rising
                ):
                    break
                if t >= MAX_T:
                    is_covered = False
                    break
            if direction < 0:
                for j in range((last + 1) // 2):
                    for column in range(5):
                        swapped = nodes[j, column]
                        nodes[j, column] = nodes[last - j, column]
                        nodes[last - j, column] = swapped
        for panel in range(last // 4):
            self.integrate_panel(panel)
        return last // 4, is_covered

    def integrate_panel(self, panel: int) -> None:
        """Boole's rule, with the difference between its two Simpson rules as the error bound."""
        nodes, first = self.nodes, 4 * panel
        log_peak = -np.inf
        for j in range(first, first + 5):
            log_peak = max(log_peak, nodes[j, LOG_TERM])
        self.panels[panel, LOG_AREA] = self.panels[panel, LOG_ERROR] = log_peak
        if log_peak > -np.inf:
            a = np.exp(nodes[first, LOG_TERM] - log_peak)
            b = np.exp(nodes[first + 1, LOG_TERM] - log_peak)
            c = np.exp(nodes[first + 2, LOG_TERM] - log_peak)
            d = np.exp(nodes[first + 3, LOG_TERM] - log_peak)
            e = np.exp(nodes[first + 4, LOG_TERM] - log_peak)
            width = nodes[first + 4, T] - nodes[first, T]
            area = (7 * (a + e) + 32 * (b + d) + 12 * c) / 90
            # The fourth difference alone can vanish by coincidence.
            error = max(abs(a + e - 4 * (b + d) + 6 * c), abs(e - a - 2 * (d - b)) / 10) / 12
            self.panels[panel, LOG_AREA] += np.log(width * area)
            self.panels[panel, LOG_ERROR] += np.log(width * error)

    def refine_panels(self, count: int, centre: float, scale: float) -> tuple[int, bool]:
        """Bisect until no panel needs it. Returns the new count, and whether that converged."""
        while count < MAX_PANELS:
            panel = self.find_unresolved_peak(count)
            if panel < 0:
                panel = self.find_inaccurate_panel(count)
            if panel < 0:
                return count, True
            if not self.can_bisect(panel):
                break
            self.bisect_panel(panel, count, centre, scale)
            count += 1
        return count, False

    def can_bisect(self, panel: int) -> bool:
        return self.nodes[4 * panel + 4, T] - self.nodes[4 * panel, T] > MIN_PANEL_WIDTH

    def find_unresolved_peak(self, count: int) -> int:
        """A panel with a steep local maximum, whose mass its nodes cannot bound; or -1."""
        nodes = self.nodes
        for column in (LOG_TERM, LOG_LIKELIHOOD):
            for j in range(1, 4 * count):
                left = nodes[j, column] - nodes[j - 1, column]
                right = nodes[j, column] - nodes[j + 1, column]
                if left >= 0 and right >= 0 and max(left, right) > 1:
                    is_left_steep = 1 < left < np.inf and nodes[j - 1, REGION] == nodes[j, REGION]
                    is_right_steep = 1 < right < np.inf and nodes[j + 1, REGION] == nodes[j, REGION]
                    is_left_wider = 2 * nodes[j, T] > nodes[j - 1, T] + nodes[j + 1, T]
                    panel = (j - 1) // 4 if is_left_wider else j // 4
                    if (is_left_steep or is_right_steep) and self.can_bisect(panel):
                        return panel
        return -1

    def find_inaccurate_panel(self, count: int) -> int:
        """The panel with the largest error bound if that exceeds the tolerance, or -1."""
        nodes, worst = self.nodes, -1
        max_likelihood = max_area = max_error = -np.inf
        for j in range(4 * count + 1):
            max_likelihood = max(max_likelihood, nodes[j, LOG_LIKELIHOOD])
        for panel in range(count):
            error = self.panels[panel, LOG_ERROR]
            for j in range(4 * panel, 4 * panel + 4):
                if nodes[j, REGION] != nodes[j + 1, REGION] and self.can_bisect(panel):
                    # Two thresholds between these nodes could enclose any likelihood.
                    log_prior = max(nodes[j, LOG_PRIOR], nodes[j + 1, LOG_PRIOR])
                    log_mass = log_prior + np.log(nodes[j + 1, T] - nodes[j, T])
                    error = max(
                        error, log_mass + (max_likelihood if max_likelihood > -np.inf else 0)
                    )
            max_area = max(max_area, self.panels[panel, LOG_AREA])
            if error > max_error:
                worst, max_error = panel, error
        return worst if max_error > max_area + LOG_TOLERANCE else -1

    def bisect_panel(self, panel: int, count: int, centre: float, scale: float) -> None:
        nodes, first = self.nodes, 4 * panel
        for j in range(4 * count, first, -1):
            for column in range(5):
                nodes[j + min(j - first, 4), column] = nodes[j, column]
        for k in range(count - 1, panel, -1):
            for column in range(2):
                self.panels[k + 1, column] = self.panels[k, column]
        for j in range(first + 1, first + 8, 2):
            self.evaluate_node(j, 0.5 * (nodes[j - 1, T] + nodes[j + 1, T]), centre, scale)
        for k in range(panel, panel + 2):
            self.integrate_panel(k)

    def sum_panels(self, count: int) -> float:
        max_area, total = -np.inf, 0.0
        for panel in range(count):
            max_area = max(max_area, self.panels[panel, LOG_AREA])
        for panel in range(count):
            total += np.exp(self.panels[panel, LOG_AREA] - max_area)
        return max_area + np.log(total) if max_area > -np.inf else -np.inf
