name: T
define: {unused: count(pds)}
phases: [{phase: only, steps: [{hold: 1s}]}]
