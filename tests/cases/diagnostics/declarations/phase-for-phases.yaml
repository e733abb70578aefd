name: T
phase: []
