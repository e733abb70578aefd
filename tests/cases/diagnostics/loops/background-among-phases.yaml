name: T
phases:
- background: [hold: 1s]
