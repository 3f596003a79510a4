//! Ranking, growth and prediction on one thread, at every SIMD level of this processor.

use std::sync::Arc;

use criterion::{BenchmarkId, Criterion as Bench, Throughput};
use quickwood::bag::Bootstrap;
use quickwood::grow::{Params, Splitter, Targets, Training, Weights, grow_trees};
use quickwood::model::{Criterion, Forest, Task, Tree};
use quickwood::predict::Voting;
use quickwood::{Job, Matrix, SimdLevel};

const ROWS: usize = 20_000;
const COLUMNS: usize = 16;

/// Uniform columns, with a target that is a noisy, smooth function of the first five.
struct Table {
    x: Vec<f32>,
    values: Vec<f64>,
    task: Task,
    classes: Vec<u32>,
}

impl Table {
    /// Each column has at most `levels` values. With 0 `classes`, the task is regression.
    fn new(levels: u32, classes: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(0);
        let x: Vec<_> =
            (0..ROWS * COLUMNS).map(|_| random.u32(..levels) as f32 / levels as f32).collect();
        let signal = |x: &[f32]| (3.0 * x[0] * x[1]).sin() + x[2] * x[2] + x[3] + 0.5 * x[4];
        let values: Vec<_> =
            x.chunks(COLUMNS).map(|x| (f64::from(signal(x)) + 0.5 * random.f64()) / 4.0).collect();
        let task = match classes {
            0 => Task::Regression { outputs: 1 },
            _ => Task::Classification { classes: vec![classes] },
        };
        let classes = values.iter().map(|value| (value * classes as f64) as u32).collect();
        Self { x, values, task, classes }
    }

    fn rows(&self, count: usize) -> Matrix<'_> {
        Matrix::from_rows(&self.x[..count * COLUMNS], COLUMNS).unwrap()
    }

    fn fit(&self, job: &Job, params: &Params, trees: u32) -> Forest {
        let bootstrap = Bootstrap::new(ROWS, ROWS, None).unwrap();
        let training = Training {
            x: &self.rows(ROWS),
            task: &self.task,
            targets: match self.task {
                Task::Regression { .. } => Targets::Values(&self.values),
                Task::Classification { .. } => Targets::Classes(&self.classes),
            },
            weights: Weights::Drawn(&bootstrap),
        };
        let seeds: Vec<_> = (0..trees).collect();
        let pack = |draft| Tree::new(&draft, COLUMNS, &self.task).map(Arc::new);
        let trees = grow_trees(job, &training, params, &seeds, pack).unwrap();
        Forest::new(COLUMNS, self.task.clone(), params.criterion, trees).unwrap()
    }
}

fn at_every_level<T>(
    bench: &mut Bench,
    (group, case): (&str, &str),
    elements: usize,
    mut work: impl FnMut(&Job) -> T,
) {
    let mut group = bench.benchmark_group(group);
    group.throughput(Throughput::Elements(elements as u64));
    for level in SimdLevel::supported() {
        let job = Job::with_simd(1, level);
        group.bench_function(BenchmarkId::new(case, level.name()), |b| b.iter(|| work(&job)));
    }
}

/// A fit whose root may not split does little but rank the columns.
fn ranking(bench: &mut Bench) {
    let params = Params { min_samples_split: usize::MAX, ..Params::new(Criterion::Gini) };
    for (case, levels) in [("continuous", 1 << 24), ("16 values", 16)] {
        let table = Table::new(levels, 2);
        at_every_level(bench, ("ranking", case), ROWS * COLUMNS, |job| table.fit(job, &params, 1));
    }
}

fn growth(bench: &mut Bench) {
    const TREES: u32 = 8;
    let four_features = |criterion| Params { max_features: 4, ..Params::new(criterion) };
    let random = Params { splitter: Splitter::Random, ..four_features(Criterion::Gini) };
    let cases = [
        ("2 classes", 1 << 24, 2, four_features(Criterion::Gini)),
        ("20 classes", 1 << 24, 20, four_features(Criterion::Gini)),
        ("16 values", 16, 2, four_features(Criterion::Gini)),
        ("entropy", 1 << 24, 2, four_features(Criterion::Entropy)),
        ("random cuts", 1 << 24, 2, random),
        ("regression", 1 << 24, 0, Params::new(Criterion::SquaredError)),
    ];
    for (case, levels, classes, params) in cases {
        let table = Table::new(levels, classes);
        let elements = ROWS * TREES as usize;
        at_every_level(bench, ("growth", case), elements, |job| table.fit(job, &params, TREES));
    }
}

fn prediction(bench: &mut Bench) {
    for (name, classes, criterion) in
        [("regression", 0, Criterion::SquaredError), ("20 classes", 20, Criterion::Gini)]
    {
        let table = Table::new(1 << 24, classes);
        let params = Params { max_features: 4, ..Params::new(criterion) };
        let forest = table.fit(&Job::new(1), &params, 50);
        for rows in [1, 100, ROWS] {
            let (x, mut out) = (table.rows(rows), vec![0.0; rows * table.task.channels()]);
            at_every_level(bench, ("prediction", &format!("{name}, {rows} rows")), rows, |job| {
                forest.predict(job, &x, Voting::Soft, &mut out).unwrap();
            });
        }
    }
}

fn main() {
    let mut bench = Bench::default().sample_size(20).configure_from_args();
    ranking(&mut bench);
    growth(&mut bench);
    prediction(&mut bench);
    bench.final_summary();
}
