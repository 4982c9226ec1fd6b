//! The rows of a table that decided a kill, few enough for one line of the log.

use std::cmp::Reverse;

use super::Table;

/// Besides the four that the decision may rest on, the next largest growers are shown.
const GROWERS: usize = 4;

impl Table {
    /// Their indexes, in order. The choice is the same in a table of these rows alone.
    pub fn deciding_rows(&self, chosen: usize) -> Vec<usize> {
        let mut growers = Vec::from_iter(self.indexes().filter(|row| self.rows[*row].growth > 0));
        growers.sort_by_key(|row| Reverse(self.rows[*row].growth));
        let mut rows = vec![chosen];
        rows.extend(
            [self.largest_grower(), self.first_ranked(), self.first_healthy()].iter().flatten(),
        );
        rows.extend(growers.iter().take(GROWERS));
        rows.sort_unstable();
        rows.dedup();
        rows
    }

    pub fn with_only(&self, rows: &[usize]) -> Self {
        Self { rows: rows.iter().map(|row| self.rows[*row]).collect(), ..*self }
    }
}
