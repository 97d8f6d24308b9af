apiVersion: v1
kind: Namespace
metadata:
  name: payments
  labels: {example.com/trust: internal}
  annotations: {kubecast.io/cluster: west}
---
apiVersion: v1
kind: Namespace
metadata:
  name: ledger
  labels: {example.com/trust: internal}
  annotations: {kubecast.io/cluster: west}
