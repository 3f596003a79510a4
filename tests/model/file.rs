//! Model files: nothing lost, and nothing worse than an error from damage.

use std::fs;

use proptest::prelude::*;
use proptest::sample::Index;
use quickwood::model::{Forest, Sections, write_atomically};
use quickwood::strategy::LeafLayout;
use quickwood::{Job, Matrix};

use crate::generate::{Blueprint, Random, blueprints};

fn save(forest: &Forest) -> Vec<u8> {
    forest.to_bytes(&Job::new(1), &Sections::new()).unwrap()
}

fn complaint(bytes: &[u8]) -> String {
    Forest::from_bytes(&Job::new(1), bytes).unwrap_err().to_string()
}

/// A file around a `forest` section, built from the description in docs/file-format.md.
fn file_of(section: &[u8]) -> Vec<u8> {
    let long = |number: usize| (number as u64).to_le_bytes();
    let (total, len) = (long(section.len() + 46), long(section.len()));
    let mut bytes =
        [&b"\x89QWOOD\r\n\x01\0\0\0"[..], &total, &long(6), b"forest", &len, section].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

proptest! {
    #![proptest_config(crate::cases(100))]

    #[test]
    fn a_file_loses_nothing(blueprint in blueprints(40), note: Vec<u8>) {
        let (forest, job) = (blueprint.forest(), Job::new(2));
        let sections = Sections::from([("a note", note.as_slice()), ("zero", &[])]);
        let bytes = forest.to_bytes(&job, &sections).unwrap();
        let (loaded, found) = Forest::from_bytes(&job, &bytes).unwrap();
        assert_eq!(found, sections);
        let contents = |forest: &Forest| {
            let drafts: Vec<_> = forest.trees().iter().map(|tree| tree.to_draft()).collect();
            (forest.n_features(), forest.recipe().clone(), drafts)
        };
        assert_eq!(contents(&loaded), contents(&forest));
    }
}

proptest! {
    #![proptest_config(crate::cases(5000))]

    #[test]
    fn damage_under_a_valid_checksum_is_refused_or_harmless(
        blueprint in blueprints(5),
        edits in prop::collection::vec((any::<Index>(), 0..6u8, prop_oneof![0..8u8, any::<u8>()]), 1..4),
    ) {
        let bytes = save(&blueprint.forest());
        let mut section = bytes[42..bytes.len() - 4].to_vec();
        for (place, kind, byte) in edits {
            let place = place.index(section.len());
            match kind {
                0 => section.insert(place, byte),
                1 => drop(section.splice(place..=place, [0xff, 0xff, 0xff, 0xff, byte])),
                _ => section[place] = byte,
            }
        }
        let job = Job::new(1);
        if let Ok((forest, _)) = Forest::from_bytes(&job, &file_of(&section))
            && forest.n_features() + forest.leaf_layout().channels() < 1 << 16
        {
            let values = Random(blueprint.seed).values(20 * forest.n_features(), 9);
            let x = Matrix::from_rows(&values, forest.n_features()).unwrap();
            let mut means = vec![0.0; 20 * forest.leaf_layout().channels()];
            forest.predict(&job, &x, &mut means).unwrap();
            forest.decision_path(&job, &x).unwrap();
            forest.feature_importances(&job).unwrap();
            (0..forest.trees().len()).for_each(|index| drop(forest.node_arrays(index).unwrap()));
            Forest::from_bytes(&job, &save(&forest)).unwrap();
        }
    }
}

#[test]
fn format_1_is_as_documented() {
    let stump = [
        &[0, 3, 1, 3][..], // No flags, three nodes; the root tests column 1 and sends NaN left
        &0.5f32.to_le_bytes(),
        &[0, 0, 2 << 5 | 1 << 1, 4 << 5 | 1, 1], // Two leaves; 2 rows of weight 3; 4 impure rows
        &0.375f64.to_le_bytes(),
        &[2 << 1, 2 << 1 | 1, 0, 1, 1, 0], // Class 2 alone; then classes 0 and 1
        &0.75f64.to_le_bytes(),
    ]
    .concat();
    let head = [&[2, 0, 1, 3, 1][..], &0.25f64.to_le_bytes(), &[1, stump.len() as u8]].concat();
    let (forest, _) = Forest::from_bytes(&Job::new(1), &file_of(&[head, stump].concat())).unwrap();
    let arrays = forest.node_arrays(0).unwrap();
    assert_eq!((arrays.feature[0], arrays.threshold[0], arrays.missing_go_to_left[0]), (1, 0.5, 1));
    assert_eq!(arrays.n_node_samples, [6, 2, 4]);
    assert_eq!(arrays.weighted_n_node_samples, [7.0, 3.0, 4.0]);
    assert_eq!(arrays.impurity[1..], [0.0, 0.375]);
    assert_eq!(arrays.value[3..], [0.0, 0.0, 1.0, 0.25, 0.75, 0.0]);
}

#[test]
fn errors_name_the_cause() {
    let bytes = save(&Blueprint::regression(2, vec![3, 3]).forest());
    assert!(complaint(&[]).contains("empty"));
    assert!(complaint(b"\x80\x04 a pickle").contains("not a quickwood model"));
    assert!(complaint(&[&bytes[..], &[0]].concat()).contains("corrupt"));
    assert!(complaint(&file_of(&[1, 2, 1, 0xff, 0xff, 0xff, 0x7f])).contains("malformed"));
    let mut as_absolute_error = bytes[42..bytes.len() - 4].to_vec();
    as_absolute_error[1] = 4;
    assert!(complaint(&file_of(&as_absolute_error)).contains("absolute_error need a summary"));
    for place in 1..bytes.len() {
        assert!(complaint(&bytes[..place]).contains("truncated"));
        let mut damaged = bytes.clone();
        damaged[place] ^= 4;
        let cause = match place {
            ..8 => "not a quickwood model",
            8..12 => "newer release",
            12..20 => "the model file is",
            _ => "corrupt",
        };
        assert!(complaint(&damaged).contains(cause), "byte {place}");
    }
}

#[test]
fn size_follows_leaves_and_not_classes() {
    let layout = LeafLayout::Shares { classes: vec![500] };
    let blueprint = Blueprint { layout, criterion: "gini", ..Blueprint::regression(9, vec![1000]) };
    assert!(save(&blueprint.forest()).len() < 16 * 1000);
}

#[test]
fn saving_replaces_the_file_and_leaves_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.qw");
    write_atomically(&path, b"old").unwrap();
    let reader = fs::File::open(&path).unwrap();
    write_atomically(&path, b"newer").unwrap();
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
    assert!(write_atomically(&path.join("below a file"), b"").is_err());
    assert!(write_atomically(folder.path(), b"").is_err());
    assert_eq!(fs::read(&path).unwrap(), b"newer");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn saving_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let [target, link] = ["target", "link"].map(|name| folder.path().join(name));
    fs::write(&target, b"old").unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&target, &link).unwrap();
    write_atomically(&link, b"new").unwrap();
    assert_eq!(fs::read(&target).unwrap(), b"new");
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
}
