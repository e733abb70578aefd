//! Absurd files get one error that names the limit.

use crate::validate::{assert_one_error, with_keys, with_steps};

#[test]
fn yaml_has_limits() {
    let bomb: String = (1..12)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)))
        .collect();
    for (keys, limit) in [
        (format!("description: {}", "x".repeat(9 << 20)), "8 MiB"),
        (format!("a: {}", "[".repeat(10_000)), "100 levels"),
        (format!("a:\n{}", "- ".repeat(10_000)), "100 levels"),
        (format!("a0: &a0 x\n{bomb}"), "500000 values"),
        (format!("a0: &a0 {}\n{bomb}", "x".repeat(10_000)), "32 MiB"),
    ] {
        assert_one_error(&with_keys(&keys), &[&format!("over the limit of {limit}")]);
    }
    assert_one_error(
        &with_keys("include: /dev/zero"),
        &["over the limit of 8 MiB"],
    );
}

#[test]
fn expressions_have_limits() {
    for (expression, limit) in [
        (format!("{}1", "(".repeat(10_000)), "8192 bytes"),
        (format!("{}1", "(".repeat(1000)), "32 nested brackets"),
        (format!("1{}", "+1".repeat(1000)), "200 operators"),
    ] {
        assert_one_error(
            &with_steps(&format!("- check: {expression}")),
            &[&format!("over the limit of {limit}")],
        );
    }
    let chain = |body: &str| {
        let links =
            (1..15).map(|n| format!("  d{n}: {}\n", body.replace('D', &format!("d{}", n - 1))));
        with_keys(&format!(
            "define:\n  d0: count(pods)\n{}",
            links.collect::<String>()
        ))
    };
    assert_one_error(&chain("D + D"), &["over the limit of 500 uses"]);
    assert_one_error(
        &chain(&format!("D{}", "+1".repeat(190))),
        &["over the limit of 250 levels"],
    );
}

#[test]
fn definitions_cannot_multiply_a_value_without_end() {
    let hundred = |name: &str, between: &str| [name; 100].join(between);
    for (first, second) in [
        (hundred("s", " + "), hundred("a", " + ")),
        (
            format!("'[{}]'", hundred("s", ", ")),
            format!("'[{}]'", hundred("a", ", ")),
        ),
    ] {
        let text = "x".repeat(100_000);
        let keys = format!(
            "params: {{s: {text}}}\ndefine:\n  a: {first}\n  b: {second}\nfinally: [check: len(b) > 0]"
        );
        assert_one_error(&with_keys(&keys), &["over the limit of 4 MiB"]);
    }
}

#[test]
fn sizes_have_limits_but_rounds_have_none() {
    for steps in [
        "- repeat: 1e12\n  steps: [{hold: 0s}]",
        "- repeat: 1000\n  steps: [{repeat: 1000, steps: []}]",
        "- repeat: 90000\n  as: i\n  steps: [{repeat: i, steps: []}]",
    ] {
        with_steps(steps).validate().exits(0);
    }
    let matrix = |size| {
        format!(
            "params: {{a: 0, b: 0}}\nmatrix: {{a: {0:?}, b: {0:?}}}",
            Vec::from_iter(0..size)
        )
    };
    assert_one_error(
        &with_keys(&matrix(50)),
        &["over the limit of 1000 variants"],
    );
    assert_one_error(
        &with_keys(&format!(
            "{}\nfinally: [{}]",
            matrix(30),
            "hold: 0s,".repeat(300)
        )),
        &["over the limit of 250000 steps in all"],
    );
    assert_one_error(
        &with_keys("sandbox: {nodes: 1e12}"),
        &["over the limit of 100000 nodes"],
    );
    assert_one_error(
        &with_steps(
            "- apply: {apiVersion: v1, kind: Pod, metadata: {generateName: a}}\n  count: 1e12",
        ),
        &["limit of 10000000"],
    );
}

#[test]
fn fragments_have_limits() {
    let chain = |length: usize, uses: usize| {
        let start = with_steps("- use: 0.yaml").file(
            &format!("{length}.yaml"),
            "steps: [{repeat: 50, steps: []}]",
        );
        (0..length).fold(start, |case, n| {
            case.file(
                &format!("{n}.yaml"),
                &format!(
                    "steps:\n{}",
                    format!("- use: {}.yaml\n", n + 1).repeat(uses)
                ),
            )
        })
    };
    assert_one_error(&chain(20, 1), &["over the limit of 16 nested fragments"]);
    assert_one_error(&chain(12, 10), &["over the limit of 100000 steps"]);
    assert_one_error(
        &chain(2, 1).file("2.yaml", "steps: [{use: ./0.yaml}]"),
        &["`0.yaml` uses itself"],
    );
}

#[test]
fn templates_have_limits() {
    let operations = "2000000 operations";
    for (template, limit) in [
        ("{{ range(1000000000) | list }}".into(), "100000 items"),
        ("{{ 'x' * 2000000000 }}".into(), operations),
        ("{% for i in range(100000) %}{% for j in range(100000) %}{% endfor %}{% endfor %}".into(), operations),
        ("{% set n = namespace(s='x') %}{% for i in range(50) %}{% set n.s = n.s ~ n.s %}{% endfor %}".into(), operations),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}".into(), "100 levels"),
        (format!("{{{{ 1{} }}}}", "+1".repeat(100_000)), "4096 bytes"),
        (format!("{{% if 0 %}}{}{{% endif %}}", "{% elif 0 %}".repeat(20_000)), "500 `elif`"),
    ] {
        assert_one_error(&with_steps("- apply: m.yaml").file("m.yaml", &template), &[&format!("over the limit of {limit}")]);
    }
}

#[test]
fn a_value_that_holds_itself_or_another_many_times_is_refused_before_it_is_used() {
    let (operations, levels) = ("2000000 operations", "100 levels");
    let fed = |first: &str, next: &str| {
        format!(
            "{{% set n = namespace(s={first}) %}}{{% for i in range(99999) %}}{{% set n.s = {next} %}}{{% endfor %}}{{{{ n.s == n.s[0] }}}}"
        )
    };
    let big = "{% set s = 'x' * 100000 %}";
    for (template, limit) in [
        (
            "{% set n = namespace() %}{% set n.s = n %}{{ n }}".into(),
            levels,
        ),
        (
            "{% set n = namespace() %}{% set l = [{'a': n}] %}{% set n.s = l %}{{ n | pprint }}"
                .into(),
            levels,
        ),
        (
            "{% set n = namespace() %}{% set n.a, n.b = 1, n %}{{ n | tojson }}".into(),
            levels,
        ),
        (fed("[]", "[n.s]"), levels),
        (fed("1", "dict(k=n.s)"), levels),
        (fed("[1]", "n.s | batch(1)"), levels),
        (fed("'x' * 1000", "[n.s, n.s]"), operations),
        (fed("['x' * 1000]", "n.s + n.s"), operations),
        (
            format!(
                "{big}{}{{{{ s | string }}}}",
                "{% set s = s, s %}".repeat(60)
            ),
            operations,
        ),
        (format!("{big}{{{{ ([s] * 100000) | join }}}}"), operations),
        (format!("{big}{{{{ ([s] * 100000) ~ '' }}}}"), operations),
        (
            format!("{big}{{{{ [1] | batch(100000, s) | string }}}}"),
            operations,
        ),
        (
            format!("{big}{{% macro f(l) %}}{{{{ f([l] * 100) }}}}{{% endmacro %}}{{{{ f(s) }}}}"),
            operations,
        ),
        ("{{ [1] | tojson(indent=99999999999) }}".into(), operations),
        (
            "{{ {'a': 1} | tojson(9223372036854775807) }}".into(),
            operations,
        ),
        ("{{ '%2000000000s' | format('x') }}".into(), operations),
        ("{{ 'a' | indent(2000000000, true) }}".into(), operations),
    ] {
        let case = with_steps("- apply: m.yaml").file("m.yaml", &template);
        assert_one_error(&case, &[&format!("over the limit of {limit}"), "m.yaml:1:"]);
    }
}

#[test]
fn the_longest_chains_within_the_limits_do_not_overflow_the_stack() {
    let template = format!(
        "{{% if not word %}}{}{{% else %}}{{{{ {}1 }}}}{{% endif %}}",
        "{% elif 0 %}".repeat(500),
        "-".repeat(4000)
    );
    with_steps(&format!(
        "- exec: [echo, '{template}']\n- check: count(pods){} > 0",
        "+1".repeat(199)
    ))
    .validate()
    .exits(0);
}
