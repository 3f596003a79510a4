//! Encodings in model files: nothing lost, and nothing worse than an error from damage.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use quickwood::grow::Params;
use quickwood::kinds::{Kind, Recipe};
use quickwood::model::{Forest, Sections, Voting};
use quickwood::sample::Sampler;
use quickwood::{Categories, Dataset, FitPlan, Job, Matrix, Targets};

const ROWS: usize = 60;

/// A column for each kind of transform: cast, levels, shift and stairs.
fn table() -> Vec<i64> {
    let row = |i: i64| [i % 7, i % 9, (1 << 40) + i * 7 % 13, ((i % 2) << 60) + i];
    (0..ROWS as i64).flat_map(row).collect()
}

fn fit(values: &[i64], categories: &Categories) -> Forest {
    // Levels get their columns of mean targets only if they matter.
    let y: Vec<_> = (0..ROWS).map(|row| (row % 9 + row * row % 17 / 2) as f64).collect();
    let plan = FitPlan {
        recipe: &Recipe::new(Kind::Regression, "squared_error", 1, None).unwrap(),
        y: Targets::Values(&y),
        sampler: &Sampler::all_rows(ROWS, None).unwrap().into(),
        seeds: &[0, 1],
        params: &Params::default(),
        categories: *categories,
        voting: Voting::Soft,
    };
    quickwood::fit(&Job::new(1), &Dataset::new(Matrix::from_rows(values, 4).unwrap()), &plan)
        .unwrap()
}

static FOREST: LazyLock<Forest> =
    LazyLock::new(|| fit(&table(), &Categories { columns: &[1], ..Categories::default() }));

/// The category has become a companion, with codes that are far enough apart to be listed.
static WITH_COMPANION: LazyLock<Forest> = LazyLock::new(|| {
    let values: Vec<_> =
        table().chunks(4).flat_map(|row| [row[0], row[2], row[3], row[1]]).collect();
    let forest = fit(&values, &Categories { companions: &[0], ..Categories::default() });
    let codes: Vec<_> = (0..9).map(|level| 100 * level).collect();
    let encoding = forest.encoding().unwrap().recoded(0, &codes, None).unwrap();
    forest.with_encoding(encoding.into()).unwrap()
});

fn save(forest: &Forest) -> Vec<u8> {
    forest.to_bytes(&Job::new(1), &Sections::new()).unwrap()
}

#[test]
fn a_file_keeps_the_encoding() {
    let (loaded, others) = (save(&FOREST), Sections::new());
    let (loaded, found) = Forest::from_bytes(&Job::new(1), &loaded).unwrap();
    assert_eq!((loaded.encoding(), found), (FOREST.encoding(), others));
    assert_eq!((loaded.n_sources(), loaded.n_features()), (4, 9));
}

proptest! {
    #![proptest_config(crate::cases(2000))]

    #[test]
    fn damage_to_an_encoding_is_refused_or_harmless(
        edits in prop::collection::vec((any::<Index>(), prop_oneof![0..8u8, any::<u8>()]), 1..4),
        has_companion: bool,
    ) {
        let mut bytes = save(if has_companion { &WITH_COMPANION } else { &FOREST });
        // The encoding is the first section, after the header and its own name and length.
        let len = u64::from_le_bytes(bytes[36..44].try_into().unwrap()) as usize;
        for (place, byte) in edits {
            bytes[44 + place.index(len)] = byte;
        }
        bytes.truncate(bytes.len() - 4);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let (job, values) = (Job::new(1), table());
        match Forest::from_bytes(&job, &bytes) {
            Err(error) => prop_assert!(error.to_string().contains("malformed"), "{error}"),
            Ok((forest, _)) => {
                let mut out = [0.0; ROWS];
                let x = forest.encode(Matrix::from_rows(&values, 4).unwrap());
                if x.and_then(|x| forest.predict(&job, &x, &mut out)).is_ok() {
                    prop_assert!(out.iter().all(|value| (0.0..17.0).contains(value)));
                }
            }
        }
    }
}
