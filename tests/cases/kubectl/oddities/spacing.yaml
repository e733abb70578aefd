apiVersion: v1
kind: ConfigMap
metadata:
  name:	tabs	# a comment
  labels: {
  a: b,
}
  annotations: {dash: -, bar: _}
data:
  quoted: "one
two"
  tight: "x"# a comment
  kept: |+# a comment
    a
    	b

  last: |
    no line break at the end