name: T
phases:
- repeat: 2
  as: n
  concurrency: 2
  phases: [{phase: 'p{{ n }}', steps: []}]
