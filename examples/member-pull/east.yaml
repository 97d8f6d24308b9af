apiVersion: v1
kind: Namespace
metadata:
  name: upstreams
  annotations: {kubecast.io/cluster: east}
