# yaml-language-server: $schema=../../../grammar/scenario.schema.json
description: What Kueue cost, and whether its own metrics agree with what perfdsl saw of the Workloads.

steps:
  - scrape: kueue
  - record:
      kueue_cpu: delta(kueue.process_cpu_seconds_total)
      kueue_peak_mib: max(kueue.process_resident_memory_bytes) / 1Mi
      admissions_seen: sum(entries(workloads, admitted))
      admissions_counted: delta(kueue.kueue_admitted_workloads_total)
      evictions_seen: sum(entries(workloads, evicted))
      evictions_counted: default(delta(kueue.kueue_evicted_workloads_total), 0)
      wait_seen: avg(time_to_last(workloads, admitted))
      wait_counted: sum(kueue.kueue_admission_wait_time_seconds) / count(workloads)
  # Kueue preempts from its cache and without a version. Now and then it so evicts a Workload twice,
  # and writes back an `Admitted` that had been taken away. It counts the eviction, and perfdsl sees the admission.
  - check: abs(admissions_seen - admissions_counted) <= 2 + admissions_counted * 0.01
  - check: abs(evictions_seen - evictions_counted) <= 2 + evictions_counted * 0.01 + abs(admissions_seen - admissions_counted)
  # Kueue counts from stamps that are cut to whole seconds, and leaves out the time that a Workload ran before an eviction.
  - warn: abs(wait_seen - wait_counted) <= 1s + wait_seen * 0.02
