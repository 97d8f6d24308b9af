apiVersion: v1
kind: Namespace
metadata:
  name: payments
  labels: {example.com/trust: internal}
  annotations: {kubecast.io/cluster: east}
