params: {m: 1}
steps: []
