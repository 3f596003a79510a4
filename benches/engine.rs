//! Ranking, growth and prediction on one thread, at every SIMD level of this processor.

use criterion::{BenchmarkId, Criterion as Bench, Throughput};
use quickwood::grow::{Params, Splitter};
use quickwood::kinds::{Kind, Recipe};
use quickwood::model::{Forest, Voting};
use quickwood::sample::{Population, Sampler};
use quickwood::{Categories, Dataset, FitPlan, Job, Matrix, SimdLevel, Targets};

const ROWS: usize = 20_000;
const COLUMNS: usize = 16;

/// Uniform columns, with a target that is a noisy, smooth function of the first five.
struct Table {
    x: Vec<f32>,
    values: Vec<f64>,
    recipe: Recipe,
    classes: Vec<u32>,
}

impl Table {
    /// Each column has at most `levels` values. With 0 `classes`, the task is regression.
    fn new(levels: u32, classes: usize, criterion: &str) -> Self {
        let mut random = fastrand::Rng::with_seed(0);
        let x: Vec<_> =
            (0..ROWS * COLUMNS).map(|_| random.u32(..levels) as f32 / levels as f32).collect();
        let signal = |x: &[f32]| (3.0 * x[0] * x[1]).sin() + x[2] * x[2] + x[3] + 0.5 * x[4];
        let values: Vec<_> =
            x.chunks(COLUMNS).map(|x| (f64::from(signal(x)) + 0.5 * random.f64()) / 4.0).collect();
        let (kind, counts) =
            (Kind::choose(None, criterion).unwrap(), (classes > 0).then(|| vec![classes]));
        let recipe = Recipe::new(kind, criterion, 1, counts).unwrap();
        let classes = values.iter().map(|value| (value * classes as f64) as u32).collect();
        Self { x, values, recipe, classes }
    }

    fn rows(&self, count: usize) -> Matrix<'_> {
        Matrix::from_rows(&self.x[..count * COLUMNS], COLUMNS).unwrap()
    }

    fn fit(&self, job: &Job, params: &Params, trees: u32) -> Forest {
        let everyone = Population { n_rows: ROWS, ..Population::default() };
        let plan = FitPlan {
            recipe: &self.recipe,
            y: match self.recipe.kind().takes_classes() {
                true => Targets::Classes(&self.classes),
                false => Targets::Values(&self.values),
            },
            sampler: &Sampler::bootstrap(everyone, &[ROWS]).unwrap().into(),
            seeds: &Vec::from_iter(0..trees),
            params,
            categories: Categories::default(),
            voting: Voting::Soft,
        };
        quickwood::fit(job, &Dataset::new(self.rows(ROWS)), &plan).unwrap()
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
    let params = Params { min_samples_split: usize::MAX, ..Params::default() };
    for (case, levels) in [("continuous", 1 << 24), ("16 values", 16)] {
        let table = Table::new(levels, 2, "gini");
        at_every_level(bench, ("ranking", case), ROWS * COLUMNS, |job| table.fit(job, &params, 1));
    }
}

fn growth(bench: &mut Bench) {
    const TREES: u32 = 8;
    let four_features = Params { max_features: 4, ..Params::default() };
    let random = Params { splitter: Splitter::Random, ..four_features.clone() };
    let cases = [
        ("2 classes", 1 << 24, 2, "gini", &four_features),
        ("20 classes", 1 << 24, 20, "gini", &four_features),
        ("16 values", 16, 2, "gini", &four_features),
        ("entropy", 1 << 24, 2, "entropy", &four_features),
        ("random cuts", 1 << 24, 2, "gini", &random),
        ("regression", 1 << 24, 0, "squared_error", &Params::default()),
    ];
    for (case, levels, classes, criterion, params) in cases {
        let table = Table::new(levels, classes, criterion);
        let elements = ROWS * TREES as usize;
        at_every_level(bench, ("growth", case), elements, |job| table.fit(job, params, TREES));
    }
}

fn prediction(bench: &mut Bench) {
    for (name, classes, criterion) in
        [("regression", 0, "squared_error"), ("20 classes", 20, "gini")]
    {
        let table = Table::new(1 << 24, classes, criterion);
        let params = Params { max_features: 4, ..Params::default() };
        let forest = table.fit(&Job::new(1), &params, 50);
        for rows in [1, 100, ROWS] {
            let (x, mut out) =
                (table.rows(rows), vec![0.0; rows * table.recipe.leaves().channels()]);
            at_every_level(bench, ("prediction", &format!("{name}, {rows} rows")), rows, |job| {
                forest.predict(job, &x, &mut out).unwrap();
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
