description: Writes the results file of Grove's scale tests. It has no place for a verdict, so only a run that passed gets one.

params:
  diag_dir: {default: "", env: DIAG_DIR, help: Where to write scale-test-results.json}
exports:
  - when: diag_dir != "" and results.status == "passed"
    template: ../../fixtures/grove/scale-test-results.yaml.j2
    with:
      test_name: "{{ results.variant or results.scenario }}"
      run_name: "run-{{ results.started | strftime('%Y%m%d-%H%M%S') }}"
    to: "{{ diag_dir }}/{{ test_name }}/{{ run_name }}/scale-test-results.json"
