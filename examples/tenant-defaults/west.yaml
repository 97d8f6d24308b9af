apiVersion: v1
kind: Namespace
metadata:
  name: acme
  labels: {example.com/tenant: acme}
  annotations: {kubecast.io/cluster: west}
