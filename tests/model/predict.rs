//! Every kind of prediction against a plain walk of the drafts.

use proptest::prelude::*;
use quickwood::matrix::{Compressed, Element, Major, Strided};
use quickwood::model::{Draft, DraftNode, Summaries, Values, Voting};
use quickwood::sample::{Bag, Population, Sampler};
use quickwood::strategy::LeafLayout;
use quickwood::{Error, Job, Matrix, SimdLevel};

use crate::generate::{Blueprint, Random, blueprints, dense_value};

/// The plain twin of the kernel: the nodes that a row passes.
fn plain_path(draft: &Draft, row: &[f32]) -> Vec<usize> {
    let (mut path, mut node) = (vec![0], draft.nodes[0]);
    while !node.is_leaf() {
        let value = row[node.column as usize];
        let left = if value.is_nan() { node.missing_left } else { value <= node.threshold };
        path.push(node.left as usize + usize::from(!left));
        node = draft.nodes[path[path.len() - 1]];
    }
    path
}

/// The first largest class of each output, with the output's first channel.
fn winners(shares: &[f64], layout: &LeafLayout) -> Vec<(usize, usize)> {
    let mut end = 0;
    let winner = |&count: &usize| {
        end += count;
        let shares = &shares[end - count..end];
        let most = shares.iter().copied().fold(0.0, f64::max);
        (shares.iter().position(|&share| share == most).unwrap(), end - count)
    };
    layout.classes().iter().map(winner).collect()
}

fn plain_mean(drafts: &[&Draft], layout: &LeafLayout, row: &[f32], voting: Voting) -> Vec<f64> {
    let mut sums = vec![0.0; layout.channels()];
    for draft in drafts {
        let value = dense_value(draft, plain_path(draft, row).pop().unwrap(), layout);
        match voting {
            Voting::Soft => sums.iter_mut().zip(value).for_each(|(sum, value)| *sum += value),
            Voting::Hard => winners(&value, layout).iter().for_each(|w| sums[w.0 + w.1] += 1.0),
        }
    }
    sums.iter().map(|sum| sum / drafts.len() as f64).collect()
}

fn check_everything(blueprint: &Blueprint, values: &[f32], job: &Job) {
    let x = Matrix::from_rows(values, blueprint.n_features).unwrap();
    check_drafts(blueprint, &blueprint.drafts(), values, x, job);
}

fn laid_out<T: Element>(values: &[T], shape: [usize; 2], steps: [usize; 2]) -> Matrix<'_> {
    let strides = steps.map(|step| (step * size_of::<T>()) as isize);
    let array = Strided::new(bytemuck::cast_slice(values), T::DTYPE, shape, strides);
    Matrix::new(vec![array.unwrap()]).unwrap()
}

fn by_columns(values: &[f32], n_rows: usize) -> Vec<f32> {
    let width = values.len() / n_rows;
    (0..values.len()).map(|place| values[place % n_rows * width + place / n_rows]).collect()
}

fn sparse(values: &[f32], width: usize) -> Matrix<'static> {
    let (mut indptr, mut indices, mut data) = (vec![0], Vec::new(), Vec::new());
    for row in values.chunks(width) {
        for (column, &value) in (0i64..).zip(row).filter(|(_, value)| **value != 0.0) {
            indices.push(column);
            data.push(value);
        }
        indptr.push(indices.len() as i64);
    }
    let shape = [values.len() / width, width];
    let structure = Compressed { major: Major::Rows, shape, indptr: &indptr, indices: &indices };
    let data = Strided::new(bytemuck::cast_slice(&data), f32::DTYPE, [1, data.len()], [0, 4]);
    Matrix::from_sparse(structure, data.unwrap()).unwrap()
}

/// `x` holds `values`.
fn check_drafts(blueprint: &Blueprint, drafts: &[Draft], values: &[f32], x: Matrix, job: &Job) {
    let (forest, layout) = (blueprint.mixed_forest_of(drafts.to_vec()), &blueprint.layout);
    let (n_rows, rows) = (x.n_rows(), || values.chunks(blueprint.n_features));
    let votings = [Voting::Soft, Voting::Hard];
    for &voting in &votings[..1 + usize::from(layout.is_sparse())] {
        let forest = forest.clone().with_voting(voting).unwrap();
        let all: Vec<_> = drafts.iter().collect();
        let expected: Vec<_> = rows().map(|row| plain_mean(&all, layout, row, voting)).collect();
        let mut means = vec![f64::NAN; n_rows * layout.channels()];
        forest.predict(job, &x, &mut means).unwrap();
        assert_eq!(means, expected.concat());

        if layout.is_sparse() {
            let mut codes = vec![-1; n_rows * layout.outputs()];
            forest.predict_classes(job, &x, &mut codes).unwrap();
            let expected = expected.iter().flat_map(|shares| winners(shares, layout));
            assert_eq!(codes, expected.map(|(class, _)| class as i64).collect::<Vec<_>>());
        }

        let everyone = Population { n_rows, ..Population::default() };
        let Ok(sampler) = Sampler::bootstrap(everyone, &[n_rows]) else { continue };
        let seeds: Vec<_> = (0..drafts.len() as u32).collect();
        let mut bags: Vec<_> = seeds.iter().map(|_| Bag::default()).collect();
        seeds.iter().zip(&mut bags).for_each(|(&seed, bag)| sampler.draw(job, seed, bag).unwrap());
        let forest = forest.with_bags(Some(sampler.clone().into()), &seeds).unwrap();
        forest.predict_oob(job, &x, &mut means).unwrap();
        for (index, (row, found)) in rows().zip(means.chunks(layout.channels())).enumerate() {
            let absent = drafts.iter().zip(&bags).filter(|(_, bag)| bag.weight(index) == 0.0);
            let absent: Vec<_> = absent.map(|(draft, _)| draft).collect();
            match absent.is_empty() {
                true => assert!(found.iter().all(|mean| mean.is_nan())),
                false => assert_eq!(found, plain_mean(&absent, layout, row, voting)),
            }
        }
    }

    let (mut leaves, mut indptr, mut indices) = (Vec::new(), vec![0], Vec::new());
    for row in rows() {
        let mut start = 0;
        for (draft, tree) in drafts.iter().zip(forest.trees()) {
            let path = plain_path(draft, row).into_iter().map(|node| i64::from(tree.ids()[node]));
            leaves.extend(path.clone().next_back());
            indices.extend(path.map(|id| start + id));
            start += draft.nodes.len() as i64;
        }
        indptr.push(indices.len() as i64);
    }
    let mut found = vec![-1; leaves.len()];
    forest.apply(job, &x, &mut found).unwrap();
    assert_eq!(found, leaves);
    let paths = forest.decision_path(job, &x).unwrap();
    assert_eq!((paths.indptr, paths.indices), (indptr, indices));
}

proptest! {
    #![proptest_config(crate::cases(150))]

    #[test]
    fn predictions_equal_the_plain_walk(
        blueprint in blueprints(120),
        n_rows in prop_oneof![0..4usize, 0..200usize, 1000..1300usize],
        nan_every in prop::sample::select(vec![3, 5000, usize::MAX]),
        threads in 1..4usize,
        simd in prop::sample::select(SimdLevel::supported().collect::<Vec<_>>()),
    ) {
        let values = Random(blueprint.seed).values(n_rows * blueprint.n_features, nan_every);
        check_everything(&blueprint, &values, &Job::with_simd(threads, simd));
    }

    #[test]
    fn sparse_rows_reach_the_same_leaves(
        blueprint in blueprints(120),
        n_rows in 0..100usize,
        nan_every in prop::sample::select(vec![3, usize::MAX]),
        stored_every in 1..30usize,
    ) {
        let mut random = Random(blueprint.seed);
        let mut values = random.values(n_rows * blueprint.n_features, nan_every);
        values.iter_mut().filter(|_| random.below(stored_every) > 0).for_each(|value| *value = 0.0);
        let x = sparse(&values, blueprint.n_features);
        check_drafts(&blueprint, &blueprint.drafts(), &values, x, &Job::new(1));
    }

    /// Counts choose the crown and the steps of a pass, and a file may hold any.
    #[test]
    fn row_counts_change_no_prediction(
        blueprint in blueprints(120),
        n_rows in 1..70usize,
        counts in prop::sample::subsequence(vec![0, 1, 1 << 31, u32::MAX], 1..=4),
    ) {
        let (mut random, mut drafts) = (Random(blueprint.seed), blueprint.drafts());
        drafts.iter_mut().for_each(|draft| draft.summaries.rows.fill_with(|| random.pick(&counts)));
        let values = random.values(n_rows * blueprint.n_features, 200);
        let x = Matrix::from_rows(&values, blueprint.n_features).unwrap();
        check_drafts(&blueprint, &drafts, &values, x, &Job::new(1));
    }
}

#[test]
fn blocks_with_and_without_nan_follow_each_other() {
    let blueprint = Blueprint::regression(40, vec![300; 5]);
    let mut random = Random(0);
    let parts = [usize::MAX, 5, usize::MAX, 5].map(|nan_every| random.values(40 * 7001, nan_every));
    for threads in [1, 3] {
        check_everything(&blueprint, &parts.concat(), &Job::new(threads));
    }
}

#[test]
fn every_width_type_and_order_of_rows_gives_the_same_leaves() {
    let levels: Vec<_> = SimdLevel::supported().collect();
    for width in [1, 15, 16, 17, 33, 256, 257, 600, 5000] {
        let blueprint = Blueprint::regression(width, vec![100; 20]);
        for (n_rows, simd) in [9, 16, 47, 300].into_iter().zip(levels.iter().copied().cycle()) {
            let (job, forest) = (Job::with_simd(1, simd), blueprint.forest());
            let values = Random(0).values(n_rows * width, 999);
            check_everything(&blueprint, &values, &job);
            let leaves = |x: Matrix| {
                let mut leaves = vec![0; n_rows * 20];
                forest.apply(&job, &x, &mut leaves).map(|()| leaves)
            };
            let all_ways = |values: &[f32]| {
                let doubles: Vec<f64> = values.iter().map(|&value| value.into()).collect();
                let columns = by_columns(values, n_rows);
                let expected = leaves(laid_out(values, [n_rows, width], [width, 1]));
                assert_eq!(leaves(laid_out(&doubles, [n_rows, width], [width, 1])), expected);
                assert_eq!(leaves(laid_out(&columns, [n_rows, width], [1, n_rows])), expected);
                expected
            };
            assert!(all_ways(&values).is_ok());
            let (mut blanked, mut mask) = (values.clone(), vec![0; n_rows]);
            blanked[width..2 * width].fill(f32::NAN);
            mask[1] = 1;
            let masked = Strided::from_rows(&values, width).unwrap().masked(&mask).unwrap();
            assert_eq!(leaves(Matrix::new(vec![masked]).unwrap()), all_ways(&blanked));
            let mut values = values;
            values[(n_rows - 1) * width - 1..].fill(f32::NEG_INFINITY);
            let place = format!("row {}, column {}", n_rows - 2, width - 1);
            assert!(all_ways(&values).unwrap_err().to_string().contains(&place));
        }
    }
}

#[test]
fn rows_far_longer_than_their_walks_reach_the_same_leaves() {
    for (width, splits) in [(300, vec![0, 1, 40]), (4096, vec![100; 20]), (1 << 20, vec![3000, 0])]
    {
        let (blueprint, n_rows) = (Blueprint::regression(width, splits), (1 << 21) / width / 8 + 2);
        let (drafts, mut random) = (blueprint.drafts(), Random(0));
        let mut values = random.values(n_rows * width, usize::MAX);
        values.iter_mut().filter(|_| random.below(9) == 0).for_each(|value| *value = -0.0);
        // One block has NaN, and so needs keys, among others that are read in place.
        values[n_rows / 2 * width..][..width].fill(f32::NAN);
        let doubles: Vec<f64> = values.iter().map(|&value| value.into()).collect();
        for simd in SimdLevel::supported() {
            for x in [Matrix::from_rows(&values, width), Matrix::from_rows(&doubles, width)] {
                check_drafts(&blueprint, &drafts, &values, x.unwrap(), &Job::with_simd(2, simd));
            }
        }
        for bad in [f64::INFINITY, -1e39] {
            let mut row = vec![0.0; width];
            row[width - 1] = bad;
            let x = Matrix::from_rows(&row, width).unwrap();
            let error = blueprint.forest().predict(&Job::new(1), &x, &mut [0.0]).unwrap_err();
            assert!(error.to_string().contains(&format!("row 0, column {}", width - 1)));
        }
    }
}

#[test]
fn trees_too_large_for_narrow_links_mix_with_others() {
    let blueprint = Blueprint::regression(1 << 20, vec![10, 3000, 3000, 0, 3000]);
    check_everything(&blueprint, &Random(0).values(4 << 20, 6), &Job::new(1));

    // Rows that lie by columns go in tiles, however long.
    let (n_rows, width) = (13, 1 << 18);
    let blueprint = Blueprint::regression(width, vec![10, 6000, 0, 6000]);
    let values = Random(0).values(n_rows * width, 6);
    let columns = by_columns(&values, n_rows);
    let x = laid_out(&columns, [n_rows, width], [1, n_rows]);
    check_drafts(&blueprint, &blueprint.drafts(), &values, x, &Job::new(1));
}

#[test]
fn rows_leave_a_long_chain_at_every_depth() {
    const DEPTH: u32 = 3000;
    let node = |index: u32| match index.is_multiple_of(2) && index < 2 * DEPTH {
        true => DraftNode { left: index + 1, threshold: index as f32, ..DraftNode::leaf(index) },
        false => DraftNode::leaf(index),
    };
    let nodes: Vec<_> = (0..=2 * DEPTH).map(node).collect();
    let chain = |busiest: usize| {
        let rows = (0..nodes.len()).map(|index| u32::from(index == busiest)).collect();
        let values =
            Values { numbers: (0..=2 * DEPTH).map(f64::from).collect(), ..Values::default() };
        let (weights, impurities) = (vec![1.0; nodes.len()], vec![0.0; nodes.len()]);
        let summaries = Summaries { rows, weights, impurities, values, ..Summaries::default() };
        Draft { nodes: nodes.clone(), summaries, ..Draft::default() }
    };
    let drafts = [1, 61, 63, 65, nodes.len() - 1].map(chain);
    let values: Vec<_> = (0..80).map(|row| (row * row) as f32).chain([f32::NAN]).collect();
    let blueprint = Blueprint::regression(1, Vec::new());
    for values in [&values[..], &values[76..]] {
        for x in [Matrix::from_rows(values, 1).unwrap(), sparse(values, 1)] {
            check_drafts(&blueprint, &drafts, values, x, &Job::new(1));
        }
    }
}

#[test]
fn bad_input_is_an_error() {
    let (forest, job) = (Blueprint::regression(3, vec![0]).forest(), Job::new(2));
    let predict = |values: &[f64], columns| {
        let x = Matrix::from_rows(values, columns).unwrap();
        forest.predict(&job, &x, &mut vec![0.0; x.n_rows()])
    };
    let mut values = vec![f64::NAN; 300_000];
    for bad in [f64::INFINITY, -1e39] {
        values[250_000] = bad;
        assert!(predict(&values, 3).unwrap_err().to_string().contains("row 83333, column 1"));
    }
    assert!(predict(&values, 4).unwrap_err().to_string().contains("X has 4 features"));
    job.cancel();
    assert_eq!(predict(&[0.0; 3], 3), Err(Error::Cancelled));
}
