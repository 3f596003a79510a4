//! The fast kernels against the plain sweep, on whole trees: any difference in any node shows.

use proptest::prelude::*;

use super::forest::grow_batch;
use super::search::Context;
use super::sparse_columns::SparseColumns;
use super::{Params, SearchTable, Splitter, TableSpec, Training};
use crate::kinds::{Kind, Recipe};
use crate::matrix::{Compressed, Dtype, Major, Strided};
use crate::model::Draft;
use crate::sample::{Population, Sampler};
use crate::{Job, Matrix, SimdLevel, Targets};

/// A stream of numbers in [0, 1), so that a case is described by a few settings and a seed.
struct Noise(u64);

impl Noise {
    fn next(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(0x1405_7b7e_f767_814f);
        ((self.0 ^ self.0 >> 29) >> 11) as f64 / (1u64 << 53) as f64
    }

    fn below(&mut self, limit: usize) -> usize {
        (self.next() * limit as f64) as usize
    }
}

#[derive(Clone, Debug)]
struct Case {
    seed: u64,
    rows: usize,
    columns: usize,
    outputs: usize,
    classes: usize,
    /// Equal, real, drawn, drawn and balanced, or whole.
    weighting: usize,
    missing: bool,
    /// Which of the distortions in [`Case::strain`] is applied, if any.
    strain: usize,
    /// The share of values that are not set to 0.
    density: f64,
    sparse: bool,
    criterion: &'static str,
    params: Params,
}

impl Case {
    /// Continuous, few-valued, constant, zero-heavy, skewed and repeated columns.
    fn features(&self, noise: &mut Noise) -> Vec<f32> {
        let kinds: Vec<_> = (0..self.columns).map(|_| noise.below(9)).collect();
        let mut x = Vec::with_capacity(self.rows * self.columns);
        for (index, &kind) in kinds.iter().cycle().take(self.rows * self.columns).enumerate() {
            let uniform = noise.next() as f32;
            let value = match kind {
                0 => (uniform * 2.0).floor(),
                1 => (uniform * 40.0).floor() - 20.0,
                2 => 3.0,
                3 => (uniform - 0.8).max(0.0),
                4 => {
                    if uniform > 0.3 {
                        0.0
                    } else {
                        uniform - 0.15
                    }
                }
                5 => uniform.powi(20),
                6 => x.last().copied().unwrap_or(0.0),
                _ => uniform - 0.5,
            };
            let missing =
                self.missing && (index % self.columns).is_multiple_of(2) && noise.next() < 0.2;
            let kept = self.density == 1.0 || kind == 7 || noise.next() < self.density;
            x.push(if !kept {
                0.0
            } else if missing {
                f32::NAN
            } else {
                value
            });
        }
        x
    }

    /// Makes targets and weights hard for a screen that works in `f32`.
    fn strain(&self, noise: &mut Noise, values: &mut [f64], real: &mut [f64], whole: &mut [f64]) {
        if self.strain == 0 {
            return;
        }
        // From well above the precision of an `f32` to well below it.
        let tiny = 0.5f64.powi(12 + noise.below(28) as i32);
        let unit = [1.0, 1e-300, 1e120][noise.below(3)];
        for value in values {
            let step = noise.below(3) as f64;
            *value = unit
                * match self.strain {
                    // Cuts that would tie, but for the last digits.
                    1 => step + tiny * noise.next(),
                    2 => {
                        step + if noise.below(30) == 0 { noise.next() / tiny } else { noise.next() }
                    }
                    // Tight clusters, whose own spread is lost beside the distance between them.
                    3 => value.fract().round() / tiny + step,
                    _ => step,
                };
        }
        let spread = noise.below(3);
        for (real, whole) in real.iter_mut().zip(whole) {
            let is_heavy = noise.below(20) == 0;
            *real = match spread {
                0 => 1.0 + tiny * noise.next(),
                1 => {
                    if is_heavy {
                        1.0 / tiny
                    } else {
                        0.5 + noise.next()
                    }
                }
                _ => 1e200 * (1 + noise.below(3)) as f64,
            };
            *whole =
                (1 + noise.below(if is_heavy { [3, 1000, 60_000][spread] } else { 12 })) as f64;
        }
    }

    /// With `plain`, every candidate is sorted and swept, and sparse features stay sparse.
    fn grow(&self, job: &Job, plain: bool) -> Vec<Draft> {
        let mut noise = Noise(self.seed);
        let x = self.features(&mut noise);
        let (signal, steps, offset) =
            (noise.next(), noise.below(2) == 0, [0.0, 1e9][noise.below(2)]);
        let mut shares = Vec::new();
        for row in x.chunks(self.columns) {
            for output in 0..self.outputs {
                let cause =
                    f64::from(row[output % self.columns].max(row[self.columns - 1]).max(0.0));
                shares.push((signal * cause + (1.0 - signal) * noise.next().powi(2)).fract());
            }
        }
        let labels: Vec<_> =
            shares.iter().map(|share| (share * self.classes as f64) as u32).collect();
        let mut values: Vec<_> = shares
            .iter()
            .map(|&share| offset + if steps { (4.0 * share).floor() } else { share })
            .collect();
        values[0] += 1.0;
        let mut real: Vec<_> = (0..self.rows).map(|_| noise.next().powi(6) + 1e-30).collect();
        let mut whole: Vec<_> = real.iter().map(|weight| (100.0 * weight).ceil()).collect();
        self.strain(&mut noise, &mut values, &mut real, &mut whole);
        let kind = Kind::choose(None, self.criterion).unwrap();
        let mut columns = self.outputs;
        if kind == Kind::Survival {
            // With few events, most rows end before the first one, and many cuts tie.
            let rate = [1.0, 0.5, 0.01][noise.below(3)];
            let ended = |&time: &f64| [f64::from(noise.next() < rate), time.abs()];
            (values, columns) = (values.iter().step_by(self.outputs).flat_map(ended).collect(), 2);
        }
        let (classes, y) = if kind.takes_classes() {
            (Some(vec![self.classes; self.outputs]), Targets::Classes(&labels))
        } else {
            (None, Targets::Values(&values))
        };
        let recipe = Recipe::new(kind, self.criterion, columns, classes).unwrap();
        let everyone = Population { n_rows: self.rows, ..Population::default() };
        let sampler = &match self.weighting {
            0 => Sampler::all_rows(self.rows, None),
            1 => Sampler::all_rows(self.rows, Some(&real)),
            2 | 3 => Sampler::bootstrap(everyone, &[self.rows]),
            _ => Sampler::all_rows(self.rows, Some(&whole)),
        }
        .unwrap();
        let params = &Params { balance_draws: self.weighting == 3, ..self.params.clone() };
        let x = &if self.sparse {
            compressed(&x, self.columns)
        } else {
            Matrix::from_rows(&x, self.columns).unwrap()
        };
        let table = match x.shared_sparse().filter(|rows| plain && rows.width > 1) {
            Some(rows) => SearchTable::sparse(SparseColumns::new(job, rows).unwrap()),
            None => SearchTable::new(job, x, &TableSpec::new(params.splitter), None, &[]).unwrap(),
        };
        let labels = recipe.labels(job, y, self.rows).unwrap();
        let (labeller, rule) = (labels.labeller(), recipe.rule());
        let training =
            &Training { x, labeller, rule, leaves: recipe.leaves(), sampler, hiding: None };
        let mut context = Context::new(job, &table, training, params);
        context.plain |= plain;
        grow_batch(&context, training, params, &[self.seed as u32], 0, &|draft| Ok(draft.clone()))
            .unwrap()
    }
}

fn compressed(x: &[f32], columns: usize) -> Matrix<'static> {
    let (mut indptr, mut indices, mut data) = (vec![0], Vec::new(), Vec::new());
    for row in x.chunks(columns) {
        for (column, &value) in (0..).zip(row).filter(|(_, value)| **value != 0.0) {
            indices.push(column);
            data.push(value);
        }
        indptr.push(data.len() as i32);
    }
    let shape = [x.len() / columns, columns];
    let structure = Compressed { major: Major::Rows, shape, indptr: &indptr, indices: &indices };
    let data = Strided::new(bytemuck::cast_slice(&data), Dtype::F32, [1, data.len()], [0, 4]);
    Matrix::from_sparse(structure, data.unwrap()).unwrap()
}

prop_compose! {
    fn cases(shapes: impl Strategy<Value = (usize, usize)>)(
        seed: u64,
        (rows, columns) in shapes,
        criterion in prop::sample::select(&[
            "gini", "gini", "squared_error", "squared_error", "entropy", "poisson",
        ][..]),
        random in prop::bool::weighted(0.2),
        outputs in prop_oneof![3 => Just(1usize), 1 => 2usize..4],
        classes in prop_oneof![Just(2usize), 3usize..12],
        weighting in 0usize..5,
        missing in prop::bool::weighted(0.3),
        max_features in 1usize..20,
        min_samples_leaf in prop_oneof![2 => Just(1usize), 1 => 2usize..40],
        min_weight_fraction_leaf in prop_oneof![4 => Just(0.0), 1 => 0.0..0.2],
        constrained in prop::bool::weighted(0.3),
    ) -> Case {
        let constrained = constrained && outputs == 1 && classes == 2;
        let directions = (0..columns).map(|column| ((seed >> (column % 60)) % 3) as i8 - 1);
        let params = Params {
            splitter: if random { Splitter::Random } else { Splitter::Best },
            max_features,
            min_samples_leaf,
            min_weight_fraction_leaf,
            monotonic: if constrained { directions.collect() } else { Vec::new() },
            ..Params::default()
        };
        Case {
            seed, rows, columns, outputs, classes, weighting, missing, strain: 0, density: 1.0, sparse: false,
            criterion, params,
        }
    }
}

fn assert_every_level_is_plain(case: &Case) {
    let plain = case.grow(&Job::new(1), true);
    for level in SimdLevel::supported() {
        assert!(case.grow(&Job::with_simd(1, level), false) == plain, "at {}", level.name());
    }
}

fn config(cases: u32) -> ProptestConfig {
    let rng_seed = prop::test_runner::RngSeed::Fixed(0);
    let default =
        ProptestConfig { cases, rng_seed, failure_persistence: None, ..Default::default() };
    prop::test_runner::contextualize_config(default)
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn small_nodes_match_the_plain_sweep(case in cases((1usize..70, 1usize..20))) {
        assert_every_level_is_plain(&case);
    }

    #[test]
    fn sparse_features_give_the_dense_tree(
        mut case in cases((prop_oneof![1usize..70, 250usize..700], 1usize..40)),
        density in prop::sample::select(&[0.0, 0.02, 0.1, 0.5, 1.0][..]),
        (absolute, random, all_features, best_first) in any::<(bool, bool, bool, bool)>(),
        threads in 1usize..3,
    ) {
        if absolute && case.criterion == "squared_error" {
            case.criterion = "absolute_error";
        }
        let params = &mut case.params;
        params.splitter = if random { Splitter::Random } else { Splitter::Best };
        params.max_features = if all_features { case.columns } else { params.max_features / 2 + 1 };
        params.max_leaf_nodes = best_first.then_some(40);
        case.density = density;
        let dense = case.grow(&Job::new(1), false);
        case.sparse = true;
        prop_assert!(case.grow(&Job::new(threads), false) == dense);
        for level in SimdLevel::supported() {
            prop_assert!(case.grow(&Job::with_simd(1, level), true) == dense);
        }
    }

    #[test]
    fn screens_survive_near_ties_outliers_and_huge_weights(
        mut case in cases((prop_oneof![3usize..30, 30usize..300], 2usize..14)),
        strain in 1usize..5,
        classes in prop_oneof![2 => Just(2usize), 1 => 3usize..40],
        (regression, all_features) in any::<(bool, bool)>(),
    ) {
        let Params { max_features, min_samples_leaf, min_weight_fraction_leaf, .. } = case.params;
        let max_features = if all_features { case.columns } else { max_features };
        case.params =
            Params { max_features, min_samples_leaf, min_weight_fraction_leaf, ..Params::default() };
        case.criterion = if regression { "squared_error" } else { "gini" };
        assert_every_level_is_plain(&Case { strain, classes, outputs: 1, ..case });
    }

    #[test]
    fn the_log_rank_screen_loses_no_cut(
        mut case in cases((prop_oneof![2usize..60, 100usize..400], 1usize..6)),
        strain in 0usize..5,
        (sparse, threads) in (any::<bool>(), 1usize..3),
    ) {
        case.params.monotonic.clear();
        let case = Case { criterion: "logrank", strain, ..case };
        assert_every_level_is_plain(&case);
        let other = Case { sparse, ..case.clone() }.grow(&Job::new(threads), false);
        prop_assert!(other == case.grow(&Job::new(1), false));
    }

    #[test]
    fn one_column_matches_the_plain_sweep(case in cases((1usize..400, Just(1usize)))) {
        assert_every_level_is_plain(&case);
    }

    #[test]
    fn large_nodes_match_the_plain_sweep(case in cases((70usize..1500, 1usize..12))) {
        assert_every_level_is_plain(&case);
    }
}

proptest! {
    #![proptest_config(config(30))]

    #[test]
    fn every_row_layout_matches_the_plain_sweep(
        case in cases((150usize..250, prop_oneof![30usize..300, 2500usize..3000])),
    ) {
        assert_every_level_is_plain(&case);
    }

    #[test]
    fn many_classes_match_the_plain_sweep(
        mut case in cases((prop_oneof![20usize..300, 1000usize..3000], 1usize..6)),
        classes in 20usize..400,
    ) {
        case.classes = classes;
        let Params { max_features, min_samples_leaf, .. } = case.params;
        case.criterion = "gini";
        case.params = Params { max_features, min_samples_leaf, max_depth: 5, ..Params::default() };
        assert_every_level_is_plain(&case);
    }

    #[test]
    fn many_outputs_match_the_plain_sweep(
        mut case in cases((prop_oneof![33usize..60, 200usize..400], 1usize..6)),
        outputs in 32usize..80,
        strain in 0usize..5,
    ) {
        case.params.monotonic.clear();
        assert_every_level_is_plain(&Case { outputs, strain, criterion: "squared_error", ..case });
    }

    #[test]
    fn threads_that_share_a_tree_change_nothing(
        mut case in cases((3000usize..6000, 1usize..6)),
        survival in prop::bool::weighted(0.2),
    ) {
        if survival {
            (case.criterion, case.params.monotonic) = ("logrank", Vec::new());
        }
        prop_assert!(case.grow(&Job::new(3), false) == case.grow(&Job::new(1), false));
    }
}

proptest! {
    #![proptest_config(config(4))]

    #[test]
    fn nodes_too_large_to_keep_match_the_plain_sweep(mut case in cases((Just(430_000usize), Just(8usize)))) {
        (case.params.max_depth, case.params.max_features) = (1, 8);
        assert_every_level_is_plain(&case);
    }
}
