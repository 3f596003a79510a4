//! Random trees whose every node is summarised straight from the rows below it.

use std::sync::Arc;

use proptest::prelude::*;
use quickwood::kinds::{Kind, Recipe};
use quickwood::model::{Draft, DraftNode, Forest, Numbering, Summaries, Tree};
use quickwood::strategy::LeafLayout;

const VALUES: [f32; 9] = [f32::MIN, -1.5, -1e-45, -0.0, 0.0, 1e-45, 1.0, 2.0, f32::MAX];

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    /// Values that often equal a threshold, with NaN about once in `nan_every`.
    pub fn values(&mut self, len: usize, nan_every: usize) -> Vec<f32> {
        let value = |_| if self.below(nan_every) == 0 { f32::NAN } else { self.pick(&VALUES) };
        (0..len).map(value).collect()
    }
}

/// A weight, and a target for each channel: the number, or 1 for the row's class.
type Row = (f64, Vec<f64>);

#[derive(Clone, Debug)]
pub struct Blueprint {
    pub seed: u64,
    pub n_features: usize,
    pub layout: LeafLayout,
    pub criterion: &'static str,
    pub splits: Vec<usize>,
    pub rows_per_leaf: usize,
    pub offset: f64,
}

pub fn blueprints(most_splits: usize) -> impl Strategy<Value = Blueprint> {
    let criteria = prop::sample::select(vec!["gini", "entropy", "squared_error", "poisson"]);
    let counts = prop::collection::vec(prop_oneof![1..5usize, 1..40usize], 1..3);
    let splits = prop::collection::vec(0..=most_splits, 1..9);
    let n_features = prop_oneof![1..10usize, 1..70usize];
    (any::<u64>(), n_features, criteria, counts, splits, 1..5usize).prop_map(
        |(seed, n_features, criterion, classes, splits, rows_per_leaf)| {
            let layout = match Kind::choose(None, criterion).unwrap().takes_classes() {
                true => LeafLayout::Shares { classes },
                false => LeafLayout::Dense { width: classes[0].min(6) },
            };
            Blueprint { seed, n_features, layout, criterion, splits, rows_per_leaf, offset: 0.0 }
        },
    )
}

impl Blueprint {
    pub fn regression(n_features: usize, splits: Vec<usize>) -> Self {
        let (layout, criterion) = (LeafLayout::Dense { width: 1 }, "squared_error");
        Self { seed: 1, n_features, layout, criterion, splits, rows_per_leaf: 1, offset: 0.0 }
    }

    /// Drafts in which node `i` has summary `i`.
    pub fn drafts(&self) -> Vec<Draft> {
        let mut random = Random(self.seed);
        self.splits.iter().map(|&splits| self.draft(&mut random, splits)).collect()
    }

    pub fn forest(&self) -> Forest {
        self.mixed_forest_of(self.drafts())
    }

    /// A forest in which every other tree derives its inner summaries.
    pub fn mixed_forest_of(&self, drafts: Vec<Draft>) -> Forest {
        let drafts = drafts.into_iter().enumerate();
        self.forest_of(drafts.map(|(i, draft)| if i % 2 == 0 { leaves_only(draft) } else { draft }))
    }

    pub fn forest_of(&self, drafts: impl IntoIterator<Item = Draft>) -> Forest {
        let tree = |draft| Arc::new(Tree::new(&draft, self.n_features, &self.layout).unwrap());
        let trees = drafts.into_iter().map(tree).collect();
        let kind = Kind::choose(None, self.criterion).unwrap();
        let classes = kind.takes_classes().then(|| self.layout.classes().to_vec());
        let recipe = Recipe::new(kind, self.criterion, self.layout.outputs(), classes).unwrap();
        Forest::new(self.n_features, recipe, trees).unwrap()
    }

    fn draft(&self, random: &mut Random, splits: usize) -> Draft {
        let (mut nodes, mut leaves) = (vec![DraftNode::leaf(0)], vec![0]);
        for _ in 0..splits {
            let index = leaves.swap_remove(random.below(leaves.len()));
            let left = nodes.len() as u32;
            nodes[index as usize] = DraftNode {
                left,
                column: random.below(self.n_features) as u32,
                threshold: if random.below(9) == 0 { f32::INFINITY } else { random.pick(&VALUES) },
                missing_left: random.pick(&[false, true]),
                summary: index,
            };
            nodes.extend([left, left + 1].map(DraftNode::leaf));
            leaves.extend([left, left + 1]);
        }
        let mut rows: Vec<Vec<Row>> = vec![Vec::new(); nodes.len()];
        for (index, node) in nodes.iter().enumerate().rev() {
            rows[index] = match node.is_leaf() {
                true => (0..=random.below(self.rows_per_leaf)).map(|_| self.row(random)).collect(),
                false => rows[node.left as usize..][..2].concat(),
            };
        }
        let mut summaries = Summaries::default();
        rows.iter().for_each(|rows| self.summarise(rows, &mut summaries));
        let numbering = random.pick(&[Numbering::Preorder, Numbering::Stored]);
        Draft { nodes, summaries, numbering }
    }

    fn row(&self, random: &mut Random) -> Row {
        let mut targets = Vec::new();
        for &count in self.layout.classes() {
            let class = random.below(count);
            targets.extend((0..count).map(|other| f64::from(other == class)));
        }
        targets.resize_with(self.layout.channels(), || random.below(12) as f64 / 4.0);
        (random.pick(&[1.0, 1.0, 2.0, 40.0, 0.375]), targets)
    }

    fn summarise(&self, rows: &[Row], all: &mut Summaries) {
        let weight: f64 = rows.iter().map(|row| row.0).sum();
        let mut impurity = 0.0;
        for channel in 0..self.layout.channels() {
            let mean_of = |f: &dyn Fn(f64) -> f64| {
                rows.iter().map(|(weight, y)| weight * f(y[channel])).sum::<f64>() / weight
            };
            let mean = mean_of(&|y| y);
            impurity += match self.criterion {
                _ if mean == 0.0 => 0.0,
                "gini" => mean * (1.0 - mean),
                "entropy" => -mean * mean.log2(),
                "poisson" => mean_of(&|y| if y > 0.0 { y * (y / mean).ln() } else { 0.0 }),
                _ => mean_of(&|y| (y - mean).powi(2)),
            };
            if !self.layout.is_sparse() {
                all.values.numbers.push(mean + self.offset);
            } else if mean > 0.0 {
                all.values.numbers.push(mean);
                all.values.channels.push(channel as u32);
            }
        }
        if self.layout.is_sparse() {
            all.values.ends.push(all.values.numbers.len() as u32);
        }
        all.rows.push(rows.len() as u32);
        all.weights.push(weight);
        all.impurities.push(impurity / self.layout.outputs() as f64);
    }
}

pub fn leaves_only(mut draft: Draft) -> Draft {
    let splits = draft.nodes.iter_mut().filter(|node| !node.is_leaf());
    splits.for_each(|node| node.summary = DraftNode::DERIVED);
    draft
}

/// A summary's number for every channel.
pub fn dense_value(draft: &Draft, summary: usize, layout: &LeafLayout) -> Vec<f64> {
    let (values, width) = (&draft.summaries.values, layout.channels());
    if layout.classes().is_empty() {
        return values.numbers[summary * width..][..width].to_vec();
    }
    let mut dense = vec![0.0; width];
    values.span(summary).for_each(|i| dense[values.channels[i] as usize] = values.numbers[i]);
    dense
}
