name: T
apiVersion: v1
phases: [{phase: only, steps: [{hold: 1s}]}]
