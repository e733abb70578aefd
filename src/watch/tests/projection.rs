//! The in-place reader, against serde_json.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn key() -> impl Strategy<Value = String> {
    prop::sample::select(&["a", "spec", "status", "q\"\\", "é\n"][..]).prop_map(String::from)
}

fn map(values: impl Strategy<Value = Json>) -> impl Strategy<Value = Json> {
    prop::collection::vec((key(), values), 0..5).prop_map(Json::from_iter)
}

fn document() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        any::<Option<bool>>().prop_map(Json::from),
        any::<i64>().prop_map(Json::from),
        any::<f64>().prop_map(Json::from),
        r#"[a-c"\\{}\[\],:é\n]{0,12}"#.prop_map(Json::from),
        r#"[a!#\[\]]{0,70}["\\]{0,3}"#.prop_map(Json::from),
    ];
    map(leaf.prop_recursive(3, 40, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from),
            map(inner)
        ]
    }))
}

fn segments() -> impl Strategy<Value = Vec<Segment>> {
    let segment = prop_oneof![
        3 => key().prop_map(Segment::Key),
        1 => (-3i64..3).prop_map(Segment::Index),
        2 => Just(Segment::All),
    ];
    prop::collection::vec(segment, 1..4)
}

fn expected(object: &Json, path: &[Segment]) -> Json {
    let mut found = vec![object];
    for segment in path {
        let step = found.into_iter().flat_map(|value| match (segment, value) {
            (Segment::Key(key), _) => vec![&value[key]],
            (Segment::Index(index @ 0..), _) => vec![&value[*index as usize]],
            (Segment::Index(index), Json::Array(items)) => items
                .iter()
                .rev()
                .nth((-index - 1) as usize)
                .into_iter()
                .collect(),
            (Segment::All, Json::Array(items)) => items.iter().collect(),
            (Segment::All, Json::Object(members)) => members.values().collect(),
            _ => Vec::new(),
        });
        found = step.filter(|value| !value.is_null()).collect();
    }
    match path.contains(&Segment::All) {
        true => found.into_iter().cloned().collect(),
        false => found.pop().cloned().unwrap_or_default(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn paths_read_as_serde_json_reads_them(object in document(), paths in prop::collection::vec(segments(), 12)) {
        let wanted: Vec<_> = paths.iter().map(|path| expected(&object, path)).collect();
        let mut projector = Projector::new("", "v1", "Pod", paths.into_iter().map(Field::Path).collect());
        for line in [format!(r#"{{"type":"ADDED","object":{object}}}"#), format!(r#"{{ "object" : {object:#}, "type": "ADDED" }}"#)] {
            let (kind, document) = Document::parse_event(line.as_bytes()).unwrap();
            prop_assert!(kind.is("ADDED"));
            prop_assert_eq!(&*projector.project(&document).fields, &wanted[..]);
        }
    }

    #[test]
    fn a_truncated_object_is_refused(object in document(), end in any::<prop::sample::Index>()) {
        let text = object.to_string().into_bytes();
        prop_assert!(Document::parse(&text[..end.index(text.len())]).is_none());
    }
}

#[test]
fn list_items_read_like_events() {
    let fields = ["kind", "apiVersion", ""].map(|words| Field::Path(path(words)));
    let object = project("Job.batch", fields.into(), &json!({"spec": 1}));
    let whole = json!({"spec": 1, "apiVersion": "batch/v1", "kind": "Job"});
    assert_eq!(*object.fields, [json!("Job"), json!("batch/v1"), whole]);
}

#[test]
fn little_is_kept_of_an_object() {
    assert!(size_of::<Object>() <= 128);
    let text = json!({"metadata": {"namespace": "team"}}).to_string();
    let mut projector = Projector::new("", "v1", "Pod", Vec::new());
    let [a, b] = [(); 2].map(|()| projector.project(&Document::parse(text.as_bytes()).unwrap()));
    assert!(std::sync::Arc::ptr_eq(
        &a.namespace.unwrap(),
        &b.namespace.unwrap()
    ));
    assert!(std::sync::Arc::ptr_eq(
        &a.trouble.unwrap(),
        &b.trouble.unwrap()
    ));
}
