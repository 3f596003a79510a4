//! A tree's *crown*: the splits at its top that the most training rows pass. Prediction tests them
//! all at once, as QuickScorer (Lucchese et al., 2015) does for a whole tree.
//!
//! The crown's splits are its *gates*. The nodes just below them are its *exits*, numbered from the
//! left. A row starts with every exit open. Each gate at which the row would go right closes the
//! exits under its left child, and the row leaves by the first exit that is still open.
//!
//! That is right even for gates that the row never reaches. So the tests do not depend on each
//! other, and can be made in any order and for many rows at a time.

use std::hint::select_unpredictable;

use super::DraftNode;
use super::nodes::Slots;
use crate::matrix::ordered_key;

/// The most exits: each is a bit of a `u32`. With 64, the added tests would cost about as much as
/// the steps that they save.
const EXITS: usize = 32;

/// A split of the crown.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gate {
    /// The split's position in the tree. `slot` and `key` are what it compares: see
    /// [`super::nodes`].
    node: u32,
    pub slot: u32,
    pub key: u32,
    /// The exits that stay open to a row that goes right.
    pub open: u32,
}

impl Gate {
    fn new(nodes: &[DraftNode], node: u32, slots: Slots, open: u32) -> Self {
        let split = &nodes[node as usize];
        Self { node, slot: slots.of(split) as u32, key: ordered_key(split.threshold), open }
    }
}

/// The gates and exits of one tree.
///
/// The counts of training rows choose the gates and tune the walk. They affect only speed, so wrong
/// counts in a model file cannot change a prediction.
#[derive(Clone, Debug)]
pub(crate) struct Crown {
    pub gates: Box<[Gate]>,
    /// The position of each exit.
    pub exits: Box<[u32]>,
    /// The mean number of steps from an exit to the leaf, over the training rows.
    pub usual_steps: u32,
    /// The most steps from an exit to a leaf.
    pub most_steps: u32,
}

/// A gate or an exit. The children of the `n`th gate are members `2n + 1` and `2n + 2`.
#[derive(Clone, Copy, Default)]
struct CrownMember {
    node: u32,
    depth: u32,
    first_exit: u32,
    n_exits: u32,
}

impl Crown {
    /// The crown of validated nodes, given the training `rows` under each, the tree's depth and the
    /// mean depth of its rows.
    pub(super) fn new(
        nodes: &[DraftNode],
        rows: &[u32],
        slots: Slots,
        depth: u32,
        mean_depth: f64,
    ) -> Self {
        // The crown grows from the root, and the split with the most rows becomes the next gate. A
        // member's claim is `(rows + 1) << 8 | member`, so the greatest claim also says whose it
        // is. Leaves, and members that are gates already, claim 0.
        let claim = |member: usize, node: u32| {
            let claim = (u64::from(rows[node as usize]) + 1) << 8 | member as u64;
            select_unpredictable(nodes[node as usize].is_leaf(), 0, claim)
        };
        let n_gates = (nodes.len() / 2).min(EXITS - 1);
        let mut members = [CrownMember { n_exits: 1, ..CrownMember::default() }; 2 * EXITS];
        let (mut claims, mut chosen) = ([0; 2 * EXITS], [0; EXITS]);
        claims[0] = claim(0, 0);
        for (index, gate) in chosen[..n_gates].iter_mut().enumerate() {
            *gate = (claims[..=2 * index].iter().max().expect("there is a root") & 0xff) as usize;
            claims[*gate] = 0;
            let CrownMember { node, depth, .. } = members[*gate];
            for (child, node) in (2 * index + 1..).zip(nodes[node as usize].left..).take(2) {
                (members[child].node, members[child].depth) = (node, depth + 1);
                claims[child] = claim(child, node);
            }
        }

        // Count the exits under each gate from the bottom up, then number them from the top down.
        let with_left = chosen[..n_gates].iter().enumerate().map(|(n, &gate)| (gate, 2 * n + 1));
        for (gate, left) in with_left.clone().rev() {
            members[gate].n_exits = members[left].n_exits + members[left + 1].n_exits;
        }
        let mut rows_tested = 0.0;
        let gates = with_left.map(|(gate, left)| {
            let (CrownMember { node, first_exit, .. }, closed) =
                (members[gate], members[left].n_exits);
            (members[left].first_exit, members[left + 1].first_exit) =
                (first_exit, first_exit + closed);
            rows_tested += f64::from(rows[node as usize]);
            Gate::new(nodes, node, slots, !(((1 << closed) - 1) << first_exit))
        });
        let gates = gates.collect();

        let (mut exits, mut most_steps) = (vec![0; n_gates + 1], 0);
        // Members with the same first exit lie on one path, which ends with the exit itself.
        for (member, &claim) in members[..=2 * n_gates].iter().zip(&claims) {
            exits[member.first_exit as usize] = member.node;
            most_steps = most_steps.max(select_unpredictable(claim > 0, depth - member.depth, 0));
        }
        // Counts that are all 0 give NaN, and saturated ones can give less than 0. Both cast to 0.
        let usual_steps = (mean_depth - rows_tested / f64::from(rows[0])).round() as u32;
        Self { gates, exits: exits.into(), usual_steps, most_steps }
    }

    /// The same crown, for a tree of the same shape.
    pub(super) fn with_splits(&self, nodes: &[DraftNode], slots: Slots) -> Self {
        let gates = self.gates.iter().map(|gate| Gate::new(nodes, gate.node, slots, gate.open));
        Self { gates: gates.collect(), ..self.clone() }
    }
}
