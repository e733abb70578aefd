name: n
phases:
  - phase: p
    steps:
      - {load: {list: pods}, rate: 5/s}
      - {load: [], for: 1s}
      - {load: {list: pods}, for: 0s, encoding: proto, tolerate: 0.01}
      - {load: {watch: pods}, count: 5}
      - {load: {delete: pods}, count: 5}
      - {load: {list: pods, weight: 0}, count: 5}
      - {load: {list: pods}, count: 5, as: pods}
