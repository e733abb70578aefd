description: Judges what the cycles of a soak recorded.

steps:
  # `growing` has no data with fewer.
  - when: cycles < 10
    warn: cycles >= 10
    as: too-short-to-judge-leaks
  - when: cycles >= 10
    steps:
      - check: not growing(object_count, growth.objects)
        as: objects-not-piling-up
      - check: not growing(status_bytes, growth.status_bytes)
        as: status-not-growing
      - when: not watched
        warn: watched
        as: controller-not-judged-for-leaks
      - when: watched
        steps:
          - check: not growing(memory_mb, growth.memory_mb)
            as: memory-not-growing
          - check: not growing(goroutines, growth.goroutines)
            as: goroutines-not-growing
