//! Derived summaries, importances and node arrays.

use proptest::prelude::*;
use quickwood::Job;
use quickwood::model::{Draft, DraftNode, Forest, NodeArrays, Numbering, Tree};

use crate::generate::{Blueprint, blueprints, dense_value, leaves_only};

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() < 1e-11, "{found} is not {expected}");
    }
}

fn importances(blueprint: &Blueprint, drafts: impl IntoIterator<Item = Draft>) -> Vec<f64> {
    blueprint.forest_of(drafts).feature_importances(&Job::new(2)).unwrap()
}

proptest! {
    #![proptest_config(crate::cases(200))]

    #[test]
    fn derived_summaries_equal_those_of_the_rows(blueprint in blueprints(30)) {
        let given = blueprint.forest_of(blueprint.drafts());
        let derived = blueprint.forest_of(blueprint.drafts().into_iter().map(leaves_only));
        for index in 0..blueprint.splits.len() {
            let [given, derived] = [&given, &derived].map(|f| f.node_arrays(index).unwrap());
            assert_close(&derived.impurity, &given.impurity);
            assert_close(&derived.value, &given.value);
            let rounded = NodeArrays { impurity: given.impurity.clone(), value: given.value.clone(), ..derived };
            assert_eq!(rounded, given);
        }
    }

    #[test]
    fn packing_and_node_arrays_lose_nothing(blueprint in blueprints(30)) {
        let forest = blueprint.forest_of(blueprint.drafts());
        for (index, draft) in blueprint.drafts().iter().enumerate() {
            let (tree, arrays) = (&forest.trees()[index], forest.node_arrays(index).unwrap());
            assert_eq!(&tree.to_draft(), draft);
            for (place, node) in draft.nodes.iter().enumerate() {
                let id = tree.ids()[place] as usize;
                let left = match draft.numbering {
                    _ if node.is_leaf() => -1,
                    Numbering::Preorder => id as i64 + 1,
                    Numbering::Stored => node.left.into(),
                };
                assert_eq!(arrays.left_child[id], left);
                let last = *dense_value(draft, place, &blueprint.layout).last().unwrap();
                let classes = blueprint.layout.classes();
                let padding = classes.iter().max().map_or(0, |most| most - classes[classes.len() - 1]);
                assert_eq!(arrays.value[(id + 1) * arrays.value.len() / draft.nodes.len() - 1 - padding], last);
            }
            let imported = Tree::from_arrays(&arrays, blueprint.n_features, &blueprint.layout).unwrap();
            assert_eq!(blueprint.forest_of([imported.to_draft()]).node_arrays(0).unwrap(), arrays);
        }
    }
}

fn uneven_blueprint() -> Blueprint {
    Blueprint::regression(4, vec![200, 0, 50])
}

#[test]
fn importances_are_shares_of_the_decrease_in_impurity() {
    let blueprint = uneven_blueprint();
    let mut expected = [0.0; 4];
    for Draft { nodes, summaries, .. } in blueprint.drafts() {
        let cost =
            |node: u32| summaries.weights[node as usize] * summaries.impurities[node as usize];
        for node in nodes.iter().filter(|node| !node.is_leaf()) {
            let decrease = cost(node.summary) - cost(node.left) - cost(node.left + 1);
            expected[node.column as usize] += decrease / cost(0) / 2.0;
        }
    }
    assert_close(&importances(&blueprint, blueprint.drafts()), &expected);
    for scale in [1.0, 1e-200, 1e150, -1e300] {
        let scaled = blueprint.drafts().into_iter().map(leaves_only).map(|mut draft| {
            draft.summaries.values.numbers.iter_mut().for_each(|number| *number *= scale);
            draft
        });
        assert_close(&importances(&blueprint, scaled), &expected);
    }
}

#[test]
fn an_offset_does_not_change_derived_impurities() {
    let impurities = |offset| {
        Blueprint { offset, ..uneven_blueprint() }.forest().node_arrays(0).unwrap().impurity
    };
    assert_close(&impurities(1e12), &impurities(0.0));
}

#[test]
fn joined_trees_keep_their_own_criterion() {
    let squared = uneven_blueprint().forest();
    let poisson = Blueprint { criterion: "poisson", ..uneven_blueprint() }.forest();
    let joined = Forest::concat([&squared, &poisson]).unwrap();
    assert_eq!(joined.select([3]).unwrap().node_arrays(0), poisson.node_arrays(0));
    assert!(Forest::concat([&squared, &Blueprint::regression(5, vec![1]).forest()]).is_err());
}

#[test]
fn imported_thresholds_are_rounded_down() {
    let blueprint = Blueprint::regression(1, vec![1]);
    let mut arrays = blueprint.forest().node_arrays(0).unwrap();
    let below_one = 1f32.next_down();
    for (given, kept) in [(1.0 - 1e-12, below_one), (1.0, 1.0), (1e300, f32::MAX)] {
        arrays.threshold[0] = given;
        let tree = Tree::from_arrays(&arrays, 1, &blueprint.layout).unwrap();
        assert_eq!(tree.to_draft().nodes[0].threshold, kept);
    }
    for child in [0, 1, 3, -1] {
        arrays.right_child[0] = child;
        assert!(Tree::from_arrays(&arrays, 1, &blueprint.layout).is_err());
    }
}

#[test]
fn imported_children_may_come_before_their_parent() {
    let blueprint = Blueprint::regression(1, vec![2]);
    let mut arrays = blueprint.forest().node_arrays(0).unwrap();
    (arrays.left_child, arrays.right_child) = (vec![3, -1, -1, 1, -1], vec![4, -1, -1, 2, -1]);
    (arrays.feature, arrays.value) = (vec![0; 5], vec![0.0, 1.0, 2.0, 3.0, 4.0]);
    let tree = Tree::from_arrays(&arrays, 1, &blueprint.layout).unwrap();
    let forest = blueprint.forest().with_trees(vec![tree.into()]).unwrap();
    assert_eq!(forest.node_arrays(0).unwrap().value, [0.0, 3.0, 1.0, 2.0, 4.0]);
}

#[test]
fn invalid_drafts_are_refused() {
    let blueprint = Blueprint::regression(2, vec![3]);
    let faults: [fn(&mut Draft); 10] = [
        |draft| draft.nodes.clear(),
        |draft| draft.nodes[0].left = 2,
        |draft| draft.nodes[0].left = 3,
        |draft| draft.nodes[0].left = 7,
        |draft| draft.nodes[6].left = 5,
        |draft| draft.nodes[0].column = 2,
        |draft| draft.nodes[0].threshold = f32::NAN,
        |draft| draft.nodes[0].summary = DraftNode::DERIVED,
        |draft| draft.nodes[6].summary = 7,
        |draft| draft.summaries.values.numbers[6] = f64::NAN,
    ];
    for (index, fault) in faults.iter().enumerate() {
        let mut draft = blueprint.drafts().remove(0);
        fault(&mut draft);
        assert!(Tree::new(&draft, 2, &blueprint.layout).is_err(), "fault {index}");
    }
}
