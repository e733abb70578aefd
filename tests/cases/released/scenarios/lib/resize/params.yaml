description: The sizes of a resize.

params:
  from: {type: int, min: 0, help: Replicas before}
  to: {type: int, min: 0, help: Replicas after}
  size: {default: 1.0, min: 0, help: "Multiplies `from` and `to`, rounding up"}
  sandbox_nodes: {default: 30, min: 1}
define:
  # Rounded first, since 100 * 0.07 is a little over 7.
  initial: ceil(round(from * size, 6))
  final: ceil(round(to * size, 6))
require:
  - initial != final
