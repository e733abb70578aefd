name: widgets
program: {path: manager}
