description: End the run as failed, with a cause, unless the cluster is fit for the benchmark.

params:
  met: {type: bool}
  needs: {type: string, help: "What must be true, and what to do if it is not"}

steps:
  - when: not met
    steps:
      - {check: met, as: "{{ needs }}"}
      # A failed check would let the load go on.
      - {hold: 1s, while: met}
