"""A candidate partition, its contingency tables with the draws, and local search moves.

With cluster sizes n and contingency table entries t, the loss is Σ f(n) - 2 Σ f(t) plus a constant:
f(x) = x log x gives variation of information, and x² gives Binder's loss. Both are concave in the
number of moved rows with equal label history, so such rows move as one weighted row.
"""

import attrs
import numpy as np

from gibbskit.compiler import PassedByReference

UNASSIGNED = -1
MAX_SWEEPS = 30


@attrs.frozen(eq=False)
class CandidatePartition(PassedByReference):
    histories: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    f: np.ndarray
    """f(0), f(1), ..., up to the number of rows."""
    tolerance: float
    """Loss reductions below this are treated as rounding error."""
    labels: np.ndarray
    """The cluster index of each label history."""
    margins: np.ndarray
    """Per history, the per-row cost gap between its two best clusters at its last update."""
    sizes: np.ndarray
    table: np.ndarray
    """Row counts by candidate cluster and draw cluster."""

    def assign_row(self, row: int, cluster: int) -> None:
        old_cluster, weight = self.labels[row], self.weights[row]
        if old_cluster != cluster:
            self._update_counts(row, old_cluster, -weight)
            self._update_counts(row, cluster, weight)
            self.labels[row] = cluster

    def _update_counts(self, row: int, cluster: int, weight: int) -> None:
        if cluster != UNASSIGNED:
            history, counts = self.histories[row], self.table[cluster]
            self.sizes[cluster] += weight
            for draw in range(len(history)):
                counts[np.uint64(self.offsets[draw] + history[draw])] += weight

    def set_labels(self, labels: np.ndarray) -> None:
        for row in range(len(labels)):
            self.assign_row(row, labels[row])

    def compute_loss(self) -> float:
        marginal_term, joint_term = 0.0, 0.0
        for cluster in range(len(self.sizes)):
            marginal_term += self.f[self.sizes[cluster]]
            for column in range(self.table.shape[1] if self.sizes[cluster] else 0):
                joint_term += self.f[self.table[cluster, column]]
        return marginal_term - 2 * joint_term / self.histories.shape[1]

    def compute_cost(self, row: int, cluster: int) -> float:
        """Return the loss with `row` in `cluster` minus the loss with `row` removed."""
        f, history, counts = self.f, self.histories[row], self.table[cluster]
        weight = self.weights[row]
        removed_offset = -weight if self.labels[row] == cluster else 0
        added_offset, joint_change = removed_offset + weight, 0.0
        for draw in range(len(history)):
            count = counts[np.uint64(self.offsets[draw] + history[draw])]
            joint_change += (
                f[np.uint64(count + added_offset)] - f[np.uint64(count + removed_offset)]
            )
        size = self.sizes[cluster]
        return f[size + added_offset] - f[size + removed_offset] - 2 * joint_change / len(history)

    def reassign_row(self, row: int) -> bool:
        """Move `row` to the lowest-cost cluster, possibly a new one. Return whether it moved."""
        old_cluster = self.labels[row]
        best_cluster, min_cost, second_cost, tried_empty = old_cluster, np.inf, np.inf, False
        for cluster in range(len(self.sizes)):
            if self.sizes[cluster]:
                cost = self.compute_cost(row, cluster) - self.tolerance * (cluster == old_cluster)
            elif tried_empty:
                continue
            else:
                cost, tried_empty = -self.f[self.weights[row]], True
            if cost < min_cost:
                best_cluster, min_cost, second_cost = cluster, cost, min_cost
            elif cost < second_cost:
                second_cost = cost
        self.margins[row] = (second_cost - min_cost) / self.weights[row]
        self.assign_row(row, best_cluster)
        return best_cluster != old_cluster

    def reassign_rows(self, margin: float) -> int:
        """Reassign rows whose entry in `margins` is at most `margin`; return how many moved."""
        moved_count = 0
        for row in range(len(self.labels)):
            if self.margins[row] <= margin:
                moved_count += self.reassign_row(row)
        return moved_count

    def merge_best_pair(self) -> bool:
        f, sizes, column_count = self.f, self.sizes, self.table.shape[1]
        min_change, source, target = -self.tolerance, UNASSIGNED, UNASSIGNED
        nonzero_columns = np.empty(column_count, np.int64)
        for a in range(len(sizes)):
            nonzero_count = 0
            for column in range(column_count if sizes[a] else 0):
                nonzero_columns[nonzero_count] = column
                nonzero_count += self.table[a, column] > 0
            for b in range(a if nonzero_count else 0):
                joint_change = 0.0
                for j in range(nonzero_count if sizes[b] else 0):
                    x, y = self.table[a, nonzero_columns[j]], self.table[b, nonzero_columns[j]]
                    joint_change += f[x + y] - f[x] - f[y]
                change = f[sizes[a] + sizes[b]] - f[sizes[a]] - f[sizes[b]]
                change -= 2 * joint_change / self.histories.shape[1]
                if change < min_change:
                    min_change, source, target = change, a, b
        if source == UNASSIGNED:
            return False
        for row in range(len(self.labels)):
            if self.labels[row] == source:
                self.assign_row(row, target)
                self.margins[row] = 0.0
        return True

    def minimize_loss(self, margin: float) -> None:
        """Reassign rows and merge clusters until neither reduces the loss.

        Merges follow every sweep, because single-row moves join a split cluster only slowly.
        """
        for sweep in range(MAX_SWEEPS):
            change_count = self.reassign_rows(margin if sweep else np.inf)
            while self.merge_best_pair():
                change_count += 1
            if not change_count:
                break
