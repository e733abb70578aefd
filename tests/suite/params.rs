//! Parameters, variants and secrets, as `plan` shows them.

use crate::support::Case;
use crate::validate::{assert_one_error, with_keys};

#[test]
fn each_source_of_a_value_overrides_the_weaker_ones() {
    let case =
        with_keys("params: {size: {default: 1, env: SIZE}}\nvariants: {plain: {}, big: {size: 2}}");
    case.plan().exits(0).says("size = 1").says("size = 2");
    let case = case.args(["--variant", "big"]).env("SIZE", "");
    case.plan().says("size = 2").lacks("size = 1");
    let case = case.env("SIZE", "3");
    case.plan().says("size = 3");
    let case = case
        .file("values.yaml", "size: 4")
        .args(["--values", "values.yaml"]);
    case.plan().says("size = 4");
    case.set("size", 5).plan().says("size = 5");
}

#[test]
fn a_value_is_read_as_its_parameters_type() {
    for (declaration, given, shown) in [
        ("1", "1e3", "1000"),
        ("0.5", "2", "2"),
        ("false", "yes", "true"),
        ("x", "010", "010"),
        ("x", "1.10", "1.10"),
        ("[1]", "[2, \"b\"]", "[2,\"b\"]"),
        ("{type: duration}", "90s", "1m30s"),
        ("{type: quantity}", "500m", "500m"),
        ("{}", "{\"any\": 1}", "{\"any\":1}"),
        (
            "12345678901234567891",
            "12345678901234567893",
            "12345678901234567893",
        ),
    ] {
        with_keys(&format!("params: {{p: {declaration}}}"))
            .set("p", given)
            .plan()
            .exits(0)
            .says(&format!("p = {shown}\n"));
    }
}

#[test]
fn a_bad_value_is_refused_with_its_origin() {
    for (declaration, given, explanation) in [
        ("default: 1", "1.5", "a whole number"),
        ("default: 1, min: 1", "0", "below the minimum"),
        ("default: 1, max: 9", "10", "above the maximum"),
        ("default: a, choices: [a, b]", "c", "not one of `a`, `b`"),
        ("default: false", "maybe", "true or false"),
        ("type: duration", "30", "such as `30s`"),
        ("type: quantity", "2GB", "such as `500m`"),
        ("default: []", "[a]", "malformed JSON"),
    ] {
        let case = with_keys(&format!("params: {{p: {{{declaration}, env: P}}}}"));
        assert_one_error(&case.clone().env("P", given), &[explanation, "from `P`"]);
        assert_one_error(&case.set("p", given), &[explanation, "from `--set`"]);
    }
}

#[test]
fn a_bad_declaration_is_reported_once() {
    for (declaration, explanation) in [
        ("{defualt: 1}", "did you mean `default`?"),
        ("{type: duraton}", "did you mean `duration`?"),
        ("{default: 0, min: 1}", "below the minimum"),
        ("{min: 5, max: 1}", "`max` is below `min`"),
    ] {
        assert_one_error(
            &with_keys(&format!("params: {{p: {declaration}}}\nrequire: [p == p]")),
            &[explanation],
        );
    }
}

#[test]
fn an_unknown_parameter_is_refused_wherever_it_is_set() {
    let (case, hint) = (with_keys("params: {size: 1}"), "did you mean `size`?");
    assert_one_error(&case.clone().set("sise", 2), &[hint]);
    assert_one_error(
        &case.file("v.yaml", "sise: 2").args(["--values", "v.yaml"]),
        &[hint, "v.yaml:1:1"],
    );
    assert_one_error(
        &with_keys("params: {size: 1}\nvariants: {a: {sise: 2}}"),
        &[hint],
    );
}

#[test]
fn a_required_parameter_is_needed_to_plan_but_not_to_validate() {
    let case = with_keys("params: {size: {type: int}}\nrequire: [size > 5]");
    case.validate().exits(0);
    case.plan()
        .exits(2)
        .says("`--set size=VALUE`")
        .says("1 error");
    case.set("size", 5)
        .plan()
        .exits(2)
        .says("does not hold: size = 5");
}

#[test]
fn a_map_is_merged_deeply_over_its_default() {
    let case = with_keys("params: {load: {web: {pods: 1, cpu: 2}, batch: 3}}");
    let given = |json| case.clone().set("load", json).plan();
    given(r#"{"web": {"cpu": 9}}"#)
        .exits(0)
        .says(r#"{"web":{"pods":1,"cpu":9},"batch":3}"#);
    given(r#"{"other": 1}"#)
        .exits(0)
        .says("warning: parameter `load` has no key `other`");
    given(r#"{"web": {"cpus": 9}}"#)
        .exits(2)
        .says("unknown field `web.cpus`");
    given(r#"{"batch": "x"}"#)
        .exits(2)
        .says("`batch` should be a number");
}

#[test]
fn a_matrix_makes_every_combination_in_order() {
    let case =
        with_keys("params: {a: 0, b: x}\nmatrix: {a: [1, 50], b: [on, off]}\nvariant_env: WHICH");
    let names = |case: &Case| {
        let outcome = case.plan();
        let names = outcome
            .exits(0)
            .stdout
            .lines()
            .filter_map(|line| line.strip_prefix("scenario T, variant "));
        names.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names(&case), "a=1,b=on a=1,b=off a=50,b=on a=50,b=off");
    let case = case.env("WHICH", "50");
    assert_eq!(names(&case), "a=50,b=on a=50,b=off");
    case.validate().says("4 variants");
    assert_eq!(
        names(&case.clone().args(["--variant", "=1,.*off$"])),
        "a=1,b=off"
    );
    case.args(["--variant", "none"])
        .plan()
        .exits(2)
        .says("matches no variant");
    assert_one_error(
        &with_keys("params: {a: 0}\nmatrix: {a: [1, 1]}"),
        &["twice"],
    );
}

#[test]
fn every_variant_is_validated() {
    let case = with_keys(
        "params: {size: 1}\nrequire: [size < 9]\nvariants: {small: {}, huge: {size: 10}}",
    );
    assert_one_error(&case, &["size = 10", "in variant `huge`"]);
}

#[test]
fn plan_shows_no_secret() {
    let case = Case::new(r#"
        name: T
        params: {token: {secret: true, env: TOKEN}}
        phases:
          - phase: p
            steps:
              - apply:
                  - {apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: hunter2}}
                  - apiVersion: v1
                    kind: ConfigMap
                    metadata: {name: b}
                    data: {plain: "Bearer {{ token }}", basic: "{{ ('user:' ~ token) | b64encode }}"}
              - apply: |
                  apiVersion: v1
                  kind: Secret
                  metadata: {name: c}
                  stringData: {key: hunter2}
              - patch: secret/a
                merge: {stringData: {key: hunter2}}
              - exec: [login, "{{ token }}"]
              - use: part.yaml
        "#)
    .file("part.yaml", "params: {key: {default: hunter2-own, secret: true}}\nsteps: [{exec: [login, '{{ key }}']}]");
    // "dW50ZXIz" lies within the base64 of "user:hunter3-and-more".
    case.env("TOKEN", "hunter3-and-more")
        .plan()
        .exits(0)
        .says("token = <secret>")
        .says("Bearer <secret>")
        .lacks("hunter")
        .lacks("dW50ZXIz");
}

#[test]
fn errors_show_no_secret() {
    let long = "hunter2".repeat(50);
    let declared = "params: {token: {secret: true, type: string}}";
    let values = |text| {
        with_keys(declared)
            .file("v.yaml", text)
            .args(["--values", "v.yaml"])
    };
    let manifest = |text| with_keys("finally: [{apply: m.yaml}]").file("m.yaml", text);
    for case in [
        with_keys("params: {token: {secret: true, type: int}}").set("token", "hunter2"),
        with_keys("params: {token: {secret: true, default: hunter2, hlp: x}}"),
        with_keys("params: {token: {secret: true, type: string}}\nmatrix: {token: [hunter2]}"),
        with_keys(&format!("{declared}\nrequire: [len(token) < 3]")).set("token", &long),
        with_keys(&format!(
            "{declared}\nmetrics: {{a: {{url: '{{{{ token }}}}'}}}}"
        ))
        .set("token", "hunter2"),
        values("{token: hunter2, other: 1}"),
        values("token: hunter2: x"),
        values("token:\n  - hunter2"),
        manifest("kind: Secret\nstringData:\n  a: hunter2\n  a: hunter2"),
        manifest("kind: Secret\nstringData:\n\ta: hunter2"),
        manifest("{kind: Secret, stringData: {a: hunter2}}"),
    ] {
        case.plan().exits(2).says(".yaml:").lacks("hunter");
    }
}
