apiVersion: v1
kind: Namespace
metadata:
  name: acme
  labels: {example.com/tenant: acme}
  annotations: {kubecast.io/cluster: east}
---
# This tenant was granted more pods.
apiVersion: v1
kind: Namespace
metadata:
  name: globex
  labels: {example.com/tenant: globex, example.com/pods: "100"}
  annotations: {kubecast.io/cluster: east}
